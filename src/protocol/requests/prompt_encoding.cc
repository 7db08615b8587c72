#include "protocol/requests/prompt_encoding.h"

#include <algorithm>
#include <cstdint>
#include <span>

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

// A tokenizer puts the same tokens around every text, so one letter shows them. Only truncation
// needs to know.
PromptFrame FrameOf(bool add_special_tokens, const GenerationSpec& spec,
                    const Tokenizer& tokenizer) {
  if (!add_special_tokens || !spec.truncation.keep) return {};
  const std::vector<TokenId> framed = tokenizer.Encode("a", true);
  const auto letter = std::ranges::search(framed, tokenizer.Encode("a", false));
  return {.before = static_cast<int>(letter.begin() - framed.begin()),
          .after = static_cast<int>(framed.end() - letter.end())};
}

std::vector<TokenId> Truncated(std::vector<TokenId> tokens, bool add_special_tokens,
                               const GenerationSpec& spec, const ApiContext& context) {
  const PromptFrame frame = FrameOf(add_special_tokens, spec, context.tokenizer());
  TruncatePrompt(spec, context.limits.max_model_len, frame, tokens);
  return tokens;
}

}  // namespace

std::vector<TokenId> EncodePrompt(std::string_view text, bool add_special_tokens,
                                  const GenerationSpec& spec, const ApiContext& context) {
  RefuseIfFarTooLong(text, spec, context);
  return Truncated(context.tokenizer().EncodeRawPrompt(text, add_special_tokens),
                   add_special_tokens, spec, context);
}

std::vector<TokenId> EncodePrompt(const PromptText& prompt, bool add_special_tokens,
                                  const GenerationSpec& spec, const ApiContext& context) {
  RefuseIfFarTooLong(prompt.text, spec, context);
  return Truncated(context.tokenizer().Encode(prompt, add_special_tokens), add_special_tokens, spec,
                   context);
}

EncodedPrompt EncodeEchoedPrompt(std::string_view text, bool add_special_tokens,
                                 const GenerationSpec& spec, const ApiContext& context) {
  RefuseIfFarTooLong(text, spec, context);
  const Tokenizer& tokenizer = context.tokenizer();
  EncodedPrompt prompt{.tokens = tokenizer.EncodeRawPrompt(text, add_special_tokens)};
  const PromptFrame frame = FrameOf(add_special_tokens, spec, tokenizer);
  if (!TruncatePrompt(spec, context.limits.max_model_len, frame, prompt.tokens)) return prompt;
  std::span<const TokenId> shown = prompt.tokens;
  if (const int length = Count(shown) - frame.before - frame.after; length >= 0) {
    shown = shown.subspan(frame.before, length);
  }
  prompt.truncated_text = tokenizer.Decode(shown, /*skip_special_tokens=*/false);
  return prompt;
}

// Clients look for "maximum context length", as in the error for a prompt that does not fit.
void CheckTokenizeLimit(int tokens, const ApiContext& context) {
  const std::optional<int> most = context.options.max_tokenize_tokens;
  if (!most || tokens <= *most) return;
  throw RequestError("input_tokens",
                     "The maximum context length for tokenising is {} tokens, but the input has "
                     "{}. Shorten it, or raise --max-tokenize-tokens.",
                     *most, tokens);
}

}  // namespace lockstep
