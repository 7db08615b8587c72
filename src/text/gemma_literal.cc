#include "text/gemma_literal.h"

#include <utility>

#include "base/json.h"

namespace lockstep {
namespace {

void AppendGemmaString(std::string_view text, PromptText& out) {
  out.Append(kGemmaQuote).Append(text, Author::kModel).Append(kGemmaQuote);
}

void AppendGemmaKey(std::string_view key, PromptText& out) {
  if (key.empty() || key.find_first_of(":,{}[]<\" \t\r\n") != std::string_view::npos) {
    AppendGemmaString(key, out);
  } else {
    out.Append(key, Author::kModel);
  }
}

}  // namespace

void AppendGemmaLiteral(const Json& value, PromptText& out) {
  if (value.is_string()) return AppendGemmaString(value.get_ref<const std::string&>(), out);
  if (!value.is_structured()) {
    out.Append(DumpJson(value));
    return;
  }
  out.Append(value.is_array() ? "[" : "{");
  std::string_view separator;
  for (auto part = value.begin(); part != value.end(); ++part) {
    out.Append(std::exchange(separator, ","));
    if (value.is_object()) {
      AppendGemmaKey(part.key(), out);
      out.Append(":");
    }
    AppendGemmaLiteral(*part, out);
  }
  out.Append(value.is_array() ? "]" : "}");
}

std::string GemmaLiteral(const Json& value) {
  PromptText out;
  AppendGemmaLiteral(value, out);
  return std::move(out.text);
}

std::string GemmaKey(std::string_view key) {
  PromptText out;
  AppendGemmaKey(key, out);
  return std::move(out.text);
}

}  // namespace lockstep
