#include "text/bpe/replacement.h"

#include <cstddef>

#include "text/utf8.h"

namespace lockstep::bpe {

const std::string& ReadCharacter(const JsonField& field) {
  const std::string& text = field.RequiredString();
  if (text.empty() || ScanUtf8(text).size != text.size()) field.Unsupported();
  return text;
}

Replacement Replacement::Read(const JsonField& step) {
  step.AllowOnly({"type", "pattern", "content"});
  const JsonField pattern = step["pattern"];
  pattern.AllowOnly({"String", "Regex"});
  const JsonField from = pattern[pattern["Regex"].String() == "▁" ? "Regex" : "String"];
  if (from.IsNull() || from.RequiredString().empty()) pattern.Unsupported();
  return {from.RequiredString(), ReadCharacter(step["content"])};
}

std::string Replacement::operator()(std::string_view text) const {
  std::string result;
  for (std::size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  result += text;
  return result;
}

}  // namespace lockstep::bpe
