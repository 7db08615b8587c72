#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "grammar/char_set.h"
#include "grammar/limits.h"

namespace lockstep::grammar {

// How many characters, items or repeats there may be.
struct CountRange {
  static constexpr std::int64_t kUnbounded = std::numeric_limits<std::int64_t>::max();

  std::int64_t min = 0;
  std::int64_t max = kUnbounded;

  bool bounded() const { return max != kUnbounded; }
  bool empty() const { return min > max; }
  bool Has(std::size_t count) const {
    return std::cmp_less_equal(min, count) && std::cmp_less_equal(count, max);
  }
  auto operator<=>(const CountRange&) const = default;
};

// A set of strings, as a deterministic automaton over characters. A grammar cannot say "both", so
// whatever must hold of one string or number at once is intersected in this form first.
//
// State 0 is the start, and every state leads to an accepting one, so an empty set has no states.
// Whatever builds one throws TooLarge beyond kMaxStates.
class Automaton {
 public:
  struct Edge {
    CharSet::Range on;
    int target;
  };
  struct State {
    std::vector<Edge> edges;  // Ascending and disjoint.
    bool accepts = false;
  };

  // Builds the automaton whose states are the keys that can be reached from `start`. `visit` calls
  // `go` for each of a key's edges, in ascending order, and returns whether the key accepts.
  using Key = std::vector<int>;
  using Go = std::function<void(CharSet::Range on, Key target)>;
  static Automaton Explore(Key start, const std::function<bool(const Key&, const Go& go)>& visit,
                           Effort& effort);

  static Automaton OfAll(Effort& effort) { return OfLength({}, CharSet::All(), effort); }
  static Automaton OfLength(CountRange length, const CharSet& alphabet, Effort& effort);
  static Automaton OfStrings(std::span<const std::string> strings, Effort& effort);

  Automaton Intersect(const Automaton& other, Effort& effort) const;
  Automaton Without(const Automaton& other, Effort& effort) const;
  // The same strings in the fewest states. It may take a pass over the states for each of them.
  Automaton Minimal(Effort& effort) const;

  // The length of the longest string, which may be CountRange::kUnbounded.
  std::int64_t Longest() const;
  // The greatest length, up to `most`, to which the strings can be held in `states` states.
  std::int64_t LengthThatFits(std::int64_t most, int states, Effort& effort) const;
  // The number of strings, or `most` if there are more.
  std::int64_t CountUpTo(std::int64_t most, Effort& effort) const;

  // The state after `state` on `character`, if there is one.
  std::optional<int> Next(int state, char32_t character) const;
  bool Matches(std::string_view text) const;
  bool empty() const { return states_.empty(); }
  const std::vector<State>& states() const { return states_; }

 private:
  Automaton Product(const Automaton& other, bool subtract, Effort& effort) const;
  void DropDeadEnds();

  std::vector<State> states_;
};

}  // namespace lockstep::grammar
