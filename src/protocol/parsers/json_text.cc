#include "protocol/parsers/json_text.h"

#include <utility>

#include <fmt/core.h>

#include "base/json.h"

namespace lockstep {

CallStep JsonValueScanner::Take(char byte) {
  if (in_string_) {
    if (std::exchange(escaped_, false)) return CallStep::kMore;
    escaped_ = byte == '\\';
    in_string_ = byte != '"';
    return in_string_ || depth_ > 0 ? CallStep::kMore : CallStep::kLast;
  }
  const bool closes = byte == '}' || byte == ']';
  if (byte == '<' || (depth_ == 0 && (closes || byte == ',' || IsBlank(byte)))) {
    return CallStep::kForeign;
  }
  in_string_ = byte == '"';
  if (byte == '{' || byte == '[') ++depth_;
  return closes && --depth_ == 0 ? CallStep::kLast : CallStep::kMore;
}

std::optional<std::string> DecodeJsonString(std::string_view text) {
  if (!text.starts_with('"')) return std::nullopt;
  const Json value = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return value.is_string() ? std::optional(value.get<std::string>()) : std::nullopt;
}

std::string EscapeJson(std::string_view text) {
  constexpr std::string_view kEscaped = "\"\\\n\r\t";
  constexpr std::string_view kLetters = "\"\\nrt";
  std::string out;
  for (const char byte : text) {
    if (const std::size_t index = kEscaped.find(byte); index != std::string_view::npos) {
      out += {'\\', kLetters[index]};
    } else if (static_cast<unsigned char>(byte) < ' ') {
      out += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else {
      out += byte;
    }
  }
  return out;
}

// The library takes a NUL for the end of its input.
bool IsJson(std::string_view text) {
  return text.find('\0') == std::string_view::npos && Json::accept(text);
}

}  // namespace lockstep
