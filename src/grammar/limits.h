#pragma once

#include <array>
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

// An automaton or a grammar exceeds its limit. One for a smaller set of texts may still fit.
class TooLarge : public Error {
 public:
  using Error::Error;
};

struct GrammarSize {
  int rules = kMaxRules;
  std::int64_t bytes = kMaxGrammarBytes;
};

// How much is written of a schema whose valid values no grammar of a fair size holds in full.
struct Breadth {
  int cases = 64;  // For one type of one branch, once its conditions and exclusions are settled.
  int ways = 8;    // For breaking one excluded schema.
  // A pattern or format is held to its greatest length if counting takes `exact_states` at most.
  // Otherwise it is held to the shorter length that takes `cut_states`.
  int exact_states = kMaxStates;
  int cut_states = 6000;
  // A larger grammar takes about a second to compile, so a narrower one is tried.
  GrammarSize size{.rules = kMaxRules / 2, .bytes = kMaxGrammarBytes / 3};
};
// These are tried in turn, until a grammar fits.
inline constexpr std::array kBreadths{
    Breadth{}, Breadth{.cases = 16, .ways = 4, .exact_states = 3000, .cut_states = 3000},
    Breadth{.cases = 4, .ways = 2, .exact_states = 1000, .cut_states = 1000, .size = {}}};

// Counts the steps spent on translating one constraint, where a short input can ask for very many.
// It counts steps rather than time, so that a constraint is refused always or never.
class Effort {
 public:
  explicit Effort(std::size_t max_steps = 20'000'000) : max_steps_(max_steps) {}

  void Spend(std::size_t steps) {
    spent_ += steps;
    if (spent_ > max_steps_) {
      throw Error(
          "It is too complex: translating it takes over {} steps. Use fewer alternatives, "
          "patterns or counted repeats.",
          max_steps_);
    }
  }

 private:
  std::size_t max_steps_;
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
