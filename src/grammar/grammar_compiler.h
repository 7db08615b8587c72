#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "base/clock.h"
#include "base/ids.h"
#include "grammar/constraint.h"
#include "grammar/grammar_state.h"
#include "text/tokenizer.h"

namespace lockstep {

struct GrammarCompilerOptions {
  // Compiled constraints are kept, the least recently used going first, up to both limits.
  int cache_entries = 256;
  std::size_t cache_bytes = std::size_t{96} << 20;
  // The size of the cache for masks of rules that grammars have in common.
  std::size_t mask_bytes = std::size_t{32} << 20;
  // How long a request waits for its constraint. A compile cannot be interrupted, so one that takes
  // longer runs on, and still counts among the `max_compiles` that may run at once.
  Seconds timeout{10};
  int max_compiles = 4;
  // A method of a state throws Error when it has run this long.
  Seconds token_timeout{10};
};

// Accounts for so many bytes until its result is destroyed. It may throw to refuse them.
using MemoryLender = std::function<std::shared_ptr<const void>(std::size_t bytes)>;

// Turns constraints into grammar states for one model. Any number of threads may use it at once.
class GrammarCompiler {
 public:
  // Returns at once: the first constraint pays for indexing the vocabulary. `head_size` is the
  // number of logits in a row. `tokenizer` must outlive the compiler and all of its states.
  GrammarCompiler(const Tokenizer& tokenizer, int head_size, GrammarCompilerOptions options = {});
  ~GrammarCompiler();

  // A compiler for one of so many clients, with its part of the limits. It shares only the index of
  // the vocabulary, so how long it takes says nothing of another client's constraints. A grammar
  // that has states cannot be evicted, so for that time it is counted, once, through `lend`.
  std::unique_ptr<GrammarCompiler> ForOneOf(int clients, MemoryLender lend) const;

  // The state before the first token of an output. Fork it for each further choice of a request.
  // `stop_tokens` are masked until the output is complete, and any of them may end it then. Special
  // tokens that the constraint does not name, and rows past the vocabulary, are never allowed.
  //
  // Blocks while the constraint compiles; a cached one takes microseconds. Throws a RequestError
  // that names the keyword, pattern or limit if the constraint cannot be enforced, and what
  // the lender throws.
  std::unique_ptr<GrammarState> Start(const Constraint& constraint,
                                      std::span<const TokenId> stop_tokens) const;

 private:
  class TokenIndex;
  class Cache;

  explicit GrammarCompiler(std::unique_ptr<Cache> cache);

  std::unique_ptr<Cache> cache_;
};

}  // namespace lockstep
