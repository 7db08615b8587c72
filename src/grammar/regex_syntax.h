#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "grammar/automaton.h"
#include "grammar/certainty.h"
#include "grammar/char_set.h"

namespace lockstep::grammar {

// What precedes a position in a string, as bits.
enum Preceding : int {
  kNothingBefore = 1,
  kWordBefore = 2,  // A letter or digit of ASCII, or an underscore.
  kOtherAsciiBefore = 4,
  kNonAsciiBefore = 8,
};

// The characters that make kWordBefore.
const CharSet& WordCharacters();

struct RegexNode {
  enum class Kind {
    kCharacter,  // One of `characters`.
    kBehind,     // Nothing, after one of `preceding`.
    kEnd,        // Nothing, at the end of the string.
    kAhead,      // Nothing, where its one part matches next.
    kNotAhead,   // Nothing, where its one part does not.
    kChoice,
    kSequence,
    kRepeat,  // Its one part, `count` times.
  };

  Kind kind;
  CharSet characters;
  std::vector<RegexNode> parts;
  CountRange count;
  int preceding = 0;
};

struct RegexReading {
  std::optional<Certainty> certainty;  // Without one, the meanings are exactly ECMAScript's.
  // With a certainty, a repeat that has more optional copies than this is approximated from the
  // safe side: it surely matches this many, and possibly matches any number.
  std::int64_t optional_copies = CountRange::kUnbounded;
};

struct RegexTree {
  RegexNode root;
  bool has_boundaries = false;       // It uses \b or \B.
  std::int64_t optional_copies = 0;  // The most that any bounded repeat in the tree has.
};

// Throws an Error with the position if the pattern is malformed or uses what is not supported.
RegexTree ParseRegex(std::string_view pattern, RegexReading reading);

}  // namespace lockstep::grammar
