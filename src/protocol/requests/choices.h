#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "engine/request.h"

namespace lockstep {

// The choices of one API request, prompt by prompt. They have nearly everything in common, so each
// becomes a Request only when it is asked for: a short body must not take much memory before the
// server has admitted it.
class Choices {
 public:
  Choices() = default;
  // Each prompt gets `n` choices with these options. The i-th adds i to the seed.
  Choices(Request options, int n) : options_(std::move(options)), n_(n) {}

  // `first` is the first choice of one more prompt, and differs from the options only in its prompt
  // and its max_tokens.
  void Add(Request first);

  void set_grammar(std::shared_ptr<const GrammarState> grammar) {
    options_.grammar = std::move(grammar);
  }
  // Gives a grammar to the choices of one prompt only.
  void set_grammar(int prompt, std::shared_ptr<const GrammarState> grammar) {
    inputs_[prompt].grammar = std::move(grammar);
  }

  void set_cache_epoch(std::int64_t epoch) { options_.cache_key.epoch = epoch; }

  int size() const { return Count(inputs_) * n_; }
  Request operator[](int index) const;
  Request front() const { return (*this)[0]; }

  // The sum of BytesOf over all the choices.
  std::int64_t bytes() const { return bytes_; }

 private:
  struct Input {
    Prompt prompt;
    int max_tokens = 0;
    std::shared_ptr<const GrammarState> grammar;
  };

  Request options_;
  int n_ = 1;
  std::vector<Input> inputs_;
  std::int64_t bytes_ = 0;
};

}  // namespace lockstep
