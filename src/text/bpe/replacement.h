#pragma once

#include <string>
#include <string_view>

#include "text/bpe/json_field.h"

namespace lockstep::bpe {

// The value of `field`, which must be one character.
const std::string& ReadCharacter(const JsonField& field);

// Puts one character in the place of every occurrence of a string.
struct Replacement {
  // From a "Replace" step of a decoder, whose pattern must be literal.
  static Replacement Read(const JsonField& step);

  std::string operator()(std::string_view text) const;

  std::string from;  // Not empty.
  std::string to;
};

}  // namespace lockstep::bpe
