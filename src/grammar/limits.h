#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"
#include "text/utf8.h"

// What a constraint may ask for. docs/structured-output.md states the same numbers.
namespace lockstep::grammar {

inline constexpr std::size_t kMaxConstraintBytes = 1 << 20;
// The depth of groups in a pattern or grammar, and of $ref, allOf, anyOf and oneOf around a value.
inline constexpr int kMaxNesting = 64;
// The states of the automaton for one pattern, string or number.
inline constexpr int kMaxStates = 10'000;
// These two bound the grammar that the library receives.
inline constexpr int kMaxRules = 30'000;
inline constexpr std::int64_t kMaxGrammarBytes = 4 << 20;
// The estimated work of compiling that grammar. This many steps take a few seconds.
inline constexpr double kMaxLibrarySteps = 30e6;
// The length of the shortest text that any part of a constraint admits.
inline constexpr std::int64_t kMaxShortestText = 100'000;
// Triggers and excluded strings, over all stretches of free text. Each takes a pass over the
// vocabulary.
inline constexpr int kMaxWatchedStrings = 256;

// Counts the steps spent on translating one constraint, where a short input can ask for very many.
// It counts steps rather than time, so that a constraint is refused always or never.
class Effort {
 public:
  void Spend(std::size_t steps) {
    spent_ += steps;
    if (spent_ > kMaxSteps) {
      throw Error(
          "It is too complex: translating it takes over {} steps. Use fewer alternatives, "
          "patterns or counted repeats.",
          kMaxSteps);
    }
  }

 private:
  static constexpr std::size_t kMaxSteps = 20'000'000;
  std::size_t spent_ = 0;
};

// As much of a client's text as belongs in a message.
inline std::string Excerpt(std::string_view text) {
  constexpr std::size_t kLength = 120;
  std::string excerpt;
  AppendCharacters(text.substr(0, kLength), excerpt);
  return text.size() > kLength ? excerpt + "..." : excerpt;
}

}  // namespace lockstep::grammar
