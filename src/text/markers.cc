#include "text/markers.h"

#include <algorithm>

#include "text/jinja/unicode.h"

namespace lockstep {
namespace {

// Whether `spelling` opens with a sign and has a letter, as <think> and [INST] do.
bool IsMarkup(std::string_view spelling) {
  const char32_t first = jinja::Decode(jinja::PopFront(spelling));
  if (jinja::IsLetter(first) || jinja::IsNumeric(first) || jinja::IsSpace(first)) return false;
  while (!spelling.empty()) {
    if (jinja::IsLetter(jinja::Decode(jinja::PopFront(spelling)))) return true;
  }
  return false;
}

}  // namespace

std::vector<TokenId> FindMarkers(std::string_view source, const Tokenizer& tokenizer,
                                 const TokenizerConfig& config) {
  std::vector<TokenId> markers = tokenizer.AddedTokens();
  std::erase_if(markers, [&](TokenId token) {
    if (tokenizer.vocabulary().IsSpecial(token)) return true;
    const std::string_view spelling = tokenizer.Spelling(token);
    if (const auto& listed = config.chat_control_tokens) {
      return std::ranges::find(*listed, spelling) == listed->end();
    }
    return !IsMarkup(spelling) || source.find(spelling) == std::string_view::npos;
  });
  return markers;
}

}  // namespace lockstep
