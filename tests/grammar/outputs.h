#pragma once

#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "grammar/grammar_state.h"
#include "text/tokenizer.h"

namespace lockstep::test {

// The tokens below `head_size` that may come next.
std::vector<TokenId> Allowed(GrammarState& state, int head_size);

// Takes the tokens of `text`. False as soon as one is masked.
bool Feed(GrammarState& state, const Tokenizer& tokenizer, std::string_view text);

// A token of the mask, which must not be empty: as likely any one as one that closes something,
// so that outputs are both varied and finite.
TokenId Draw(const std::vector<TokenId>& allowed, const Vocabulary& vocabulary,
             std::mt19937& random);

// Draws tokens until `stop`, and returns their bytes; nothing if that takes too long. Throws Error
// at a dead end, or if Forced() proposes a token that is masked.
std::optional<std::string> Walk(GrammarState& state, const Tokenizer& tokenizer, int head_size,
                                TokenId stop, std::mt19937& random);

// The ordinary tokens on which the mask disagrees with Accept(), which reads bytes without any of
// the tables that masks come from.
std::vector<TokenId> MaskErrors(GrammarState& state, const Vocabulary& vocabulary);

}  // namespace lockstep::test
