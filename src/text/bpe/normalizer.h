#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/bpe/json_field.h"

namespace lockstep::bpe {

// The "normalizer" of a tokenizer.json, which rewrites text before it is cut into words.
class Normalizer {
 public:
  using Step = std::function<std::string(std::string_view text, std::span<std::size_t> offsets)>;

  explicit Normalizer(const JsonField& stage);

  // `text` must be valid UTF-8. The `offsets` into it, which are in order, are moved to the same
  // places in the result.
  std::string Apply(std::string_view text, std::span<std::size_t> offsets = {}) const;

  // Whether it folds or drops characters, and so can turn other text into the spelling of a token,
  // as lower case does "</S>".
  bool folds() const { return folds_; }

 private:
  void AddSteps(const JsonField& step);

  std::vector<Step> steps_;
  bool folds_ = false;
};

}  // namespace lockstep::bpe
