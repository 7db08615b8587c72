#include "protocol/parsers/python_string.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <utility>

#include "protocol/parsers/json_text.h"
#include "text/jinja/unicode.h"
#include "text/utf8.h"

namespace lockstep {

bool PythonStringReader::IsPrefix(std::string_view letters) {
  constexpr std::array<std::string_view, 6> kPrefixes{"", "r", "u", "f", "rf", "fr"};
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) {
    return std::ranges::equal(letters, prefix, {}, lower);
  });
}

PythonStringReader::PythonStringReader(std::string_view prefix, char quote)
    : quote_(quote),
      raw_(prefix.find_first_of("rR") != std::string_view::npos),
      formatted_(prefix.find_first_of("fF") != std::string_view::npos) {}

CallStep PythonStringReader::Take(char byte, std::string& json) {
  if (brace_ != 0) {
    if (byte != std::exchange(brace_, 0)) return CallStep::kForeign;
    PutByte(byte, json);
    return CallStep::kMore;
  }
  if (after_backslash_ || digits_left_ > 0) {
    const Escape escape =
        after_backslash_ ? TakeEscapeLetter(byte, json) : TakeEscapeDigit(byte, json);
    if (escape == Escape::kFaulty) return CallStep::kForeign;
    if (escape == Escape::kConsumed) return CallStep::kMore;
  }
  if (byte == quote_) {
    EndSurrogate(json);
    return !triple_ || ++quotes_ == 3 ? CallStep::kLast : CallStep::kMore;
  }
  for (; quotes_ > 0; --quotes_) PutByte(quote_, json);
  empty_ = false;
  if (byte == '\\') {
    after_backslash_ = true;
  } else if (formatted_ && (byte == '{' || byte == '}')) {
    brace_ = byte;
  } else {
    PutByte(byte, json);
  }
  return CallStep::kMore;
}

bool PythonStringReader::OpensTriple(char byte) {
  return empty_ && byte == quote_ && !std::exchange(triple_, true);
}

PythonStringReader::Escape PythonStringReader::TakeEscapeLetter(char byte, std::string& json) {
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
  after_backslash_ = false;
  if (raw_) {
    PutByte('\\', json);
    if (byte != quote_ && byte != '\\') return Escape::kEndedBefore;
    PutByte(byte, json);
  } else if (const std::size_t index = kLetters.find(byte); index != std::string_view::npos) {
    PutByte(kMeanings[index], json);
  } else if (byte == 'x' || byte == 'u' || byte == 'U') {
    digits_left_ = byte == 'x' ? 2 : byte == 'u' ? 4 : 8;
    base_ = 16;
    code_ = 0;
  } else if (byte >= '0' && byte <= '7') {
    digits_left_ = 2;
    base_ = 8;
    code_ = byte - '0';
  } else if (byte == 'N') {
    return Escape::kFaulty;
  } else if (byte != '\n') {
    // Python keeps the backslash of an escape that it does not know.
    PutByte('\\', json);
    return Escape::kEndedBefore;
  }
  return Escape::kConsumed;
}

PythonStringReader::Escape PythonStringReader::TakeEscapeDigit(char byte, std::string& json) {
  unsigned digit = 0;
  if (std::from_chars(&byte, &byte + 1, digit, base_).ec != std::errc{}) {
    // Only an octal escape may be short.
    if (base_ != 8) return Escape::kFaulty;
    digits_left_ = 0;
    PutCode(code_, json);
    return Escape::kEndedBefore;
  }
  code_ = code_ * base_ + digit;
  if (code_ > 0x10FFFF) return Escape::kFaulty;
  if (--digits_left_ == 0) PutCode(code_, json);
  return Escape::kConsumed;
}

void PythonStringReader::PutByte(char byte, std::string& json) {
  EndSurrogate(json);
  json += EscapeJson({&byte, 1});
}

void PythonStringReader::PutCode(char32_t code, std::string& json) {
  const bool high = code >= 0xD800 && code < 0xDC00;
  const bool low = code >= 0xDC00 && code < 0xE000;
  if (low && high_surrogate_ != 0) {
    const char32_t upper_bits = std::exchange(high_surrogate_, 0) - 0xD800;
    json += jinja::Encode(0x10000 + (upper_bits << 10) + (code - 0xDC00));
    return;
  }
  EndSurrogate(json);
  if (high) {
    high_surrogate_ = code;
  } else {
    json += low ? std::string(kReplacementCharacter) : EscapeJson(jinja::Encode(code));
  }
}

void PythonStringReader::EndSurrogate(std::string& json) {
  if (std::exchange(high_surrogate_, 0) != 0) json += kReplacementCharacter;
}

}  // namespace lockstep
