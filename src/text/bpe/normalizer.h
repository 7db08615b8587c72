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
  // places in the result. Throws Error if the text grows dozens of times longer.
  std::string Apply(std::string_view text, std::span<std::size_t> offsets = {}) const;

 private:
  void AddSteps(const JsonField& step);

  std::vector<Step> steps_;
};

}  // namespace lockstep::bpe
