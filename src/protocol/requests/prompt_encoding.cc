#include "protocol/requests/prompt_encoding.h"

#include <algorithm>
#include <cstdint>

#include "base/error.h"

namespace lockstep {
namespace {

// A lower bound on the tokens of `text`, from its start, that stops growing once above `enough`.
std::int64_t CountSomeTokens(std::string_view text, int enough, const Tokenizer& tokenizer) {
  constexpr std::size_t kSliceBytes = 64 << 10;
  constexpr int kTokensPerCut = 64;  // More than cutting through one token can add.
  std::int64_t count = 0;
  while (text.size() > kSliceBytes && count <= enough) {
    std::size_t cut = kSliceBytes;
    while (cut < text.size() && (text[cut] & 0xC0) == 0x80) ++cut;
    count += std::max(0, Count(tokenizer.Encode(text.substr(0, cut), false)) - kTokensPerCut);
    text.remove_prefix(cut);
  }
  return count;
}

void RefuseIfFarTooLong(std::string_view text, const GenerationSpec& spec,
                        const ApiContext& context) {
  // Ordinary text has about four bytes to a token, so a prompt that fits is rarely read twice, and
  // one that nearly fits is told its exact length.
  constexpr std::size_t kSuspectBytesPerToken = 16;
  const int max_model_len = context.limits.max_model_len;
  if (!spec.truncation.keep && text.size() > kSuspectBytesPerToken * max_model_len) {
    const std::int64_t count = CountSomeTokens(text, max_model_len, context.tokenizer());
    if (count > max_model_len) {
      throw RequestError("input_tokens",
                         "This model's maximum context length is {} tokens. However, your prompt "
                         "contains at least {} input tokens. Shorten it.",
                         max_model_len, count);
    }
  }
}

}  // namespace

std::vector<TokenId> EncodePrompt(std::string_view text, bool add_special_tokens,
                                  const GenerationSpec& spec, const ApiContext& context) {
  RefuseIfFarTooLong(text, spec, context);
  return context.tokenizer().Encode(text, add_special_tokens);
}

std::vector<TokenId> EncodePrompt(const PromptText& prompt, bool add_special_tokens,
                                  const GenerationSpec& spec, const ApiContext& context) {
  RefuseIfFarTooLong(prompt.text, spec, context);
  return context.tokenizer().Encode(prompt, add_special_tokens);
}

}  // namespace lockstep
