#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/bpe/json_field.h"

namespace lockstep::bpe {

// SentencePiece's compiled rules of normalisation, which tokenizer.json has as a "Precompiled"
// step.
class CharacterMap {
 public:
  // `encoded` holds Base64 of a trie's size in bytes, the trie as a double array of the darts-clone
  // library, and the replacements, each ending in NUL.
  explicit CharacterMap(const JsonField& encoded);

  // As Normalizer::Apply.
  std::string operator()(std::string_view text, std::span<std::size_t> offsets) const;

 private:
  std::uint32_t UnitAt(std::size_t index) const;
  std::optional<std::string_view> FindReplacement(std::string_view text) const;

  std::vector<std::uint32_t> units_;
  std::string replacements_;
};

}  // namespace lockstep::bpe
