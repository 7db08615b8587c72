#include "grammar/outputs.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"

namespace lockstep::test {

std::vector<TokenId> Allowed(GrammarState& state, int head_size) {
  const std::shared_ptr<const TokenMask> mask = state.Mask();
  std::vector<TokenId> allowed;
  for (int index = 0; index < head_size; ++index) {
    if (mask == nullptr || Contains(*mask, TokenId{index})) allowed.push_back(TokenId{index});
  }
  return allowed;
}

bool Feed(GrammarState& state, const Tokenizer& tokenizer, std::string_view text) {
  for (const TokenId token : tokenizer.Encode(text, /*add_special_tokens=*/false)) {
    const std::shared_ptr<const TokenMask> mask = state.Mask();
    if (mask != nullptr && !Contains(*mask, token)) return false;
    state.Accept(token);
  }
  return true;
}

TokenId Draw(const std::vector<TokenId>& allowed, const Vocabulary& vocabulary,
             std::mt19937& random) {
  std::vector<TokenId> closing;
  if (random() % 2 == 0) {
    std::ranges::copy_if(allowed, std::back_inserter(closing), [&](TokenId token) {
      const std::string_view bytes = vocabulary.Bytes(token);
      return vocabulary.IsSpecial(token) ||
             (bytes.size() == 1 &&
              std::string_view("\"\\]},@.\n").find(bytes) != std::string_view::npos);
    });
  }
  const std::vector<TokenId>& pool = closing.empty() ? allowed : closing;
  return pool[random() % pool.size()];
}

std::optional<std::string> Walk(GrammarState& state, const Tokenizer& tokenizer, int head_size,
                                TokenId stop, std::mt19937& random) {
  constexpr int kMaxSteps = 1500;
  std::string text;
  std::vector<TokenId> draft;
  for (int step = 0; step < kMaxSteps; ++step) {
    const std::vector<TokenId> allowed = Allowed(state, head_size);
    if (allowed.empty()) throw Error("Nothing can follow '{}'.", text);
    if (draft.empty() && random() % 8 == 0) draft = state.Forced(8);
    const TokenId token = draft.empty() ? Draw(allowed, tokenizer.vocabulary(), random) : draft[0];
    if (!draft.empty()) draft.erase(draft.begin());
    if (!std::ranges::binary_search(allowed, token))
      throw Error("A draft after '{}' is masked.", text);
    if (token == stop) return text;
    state.Accept(token);
    text += tokenizer.vocabulary().Bytes(token);
  }
  return std::nullopt;
}

std::vector<TokenId> MaskErrors(GrammarState& state, const Vocabulary& vocabulary) {
  const std::shared_ptr<const TokenMask> mask = state.Mask();
  std::vector<TokenId> errors;
  for (int index = 0; index < vocabulary.size(); ++index) {
    const TokenId token{index};
    if (vocabulary.IsSpecial(token)) continue;
    bool accepted = true;
    try {
      state.Fork()->Accept(token);
    } catch (const Error&) {
      accepted = false;
    }
    if (accepted != Contains(*mask, token)) errors.push_back(token);
  }
  return errors;
}

}  // namespace lockstep::test
