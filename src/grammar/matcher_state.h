#pragma once

#include <memory>
#include <span>
#include <vector>

#include <xgrammar/matcher.h>

#include "base/clock.h"
#include "base/ids.h"
#include "grammar/grammar_state.h"
#include "text/tokenizer.h"

namespace lockstep::grammar {

// A constraint that is ready for use. Any number of threads may start states from it.
struct CompiledConstraint {
  const Tokenizer& tokenizer;
  int head_size;
  Seconds token_timeout;
  // It is compiled for a vocabulary without stop tokens, in which special tokens have no bytes.
  xgrammar::CompiledGrammar grammar;
  xgrammar::GrammarMatcher start;
  std::vector<TokenId> markers;  // The special tokens that may stand for their text.
  bool has_unique_arrays = false;
  std::vector<TokenId> separating_tokens;  // For DistinctItems, if there are such arrays.
  mutable std::weak_ptr<const void> loan;  // The compiler counts the memory while this lives.
};

std::unique_ptr<GrammarState> StartMatcher(std::shared_ptr<const CompiledConstraint> constraint,
                                           std::span<const TokenId> stop_tokens);

}  // namespace lockstep::grammar
