#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "grammar/automaton.h"

namespace lockstep::grammar {

// The number `units` / 10^`scale`, of which a value must be a multiple, or with `excluded` must
// not.
struct Divisor {
  int units = 1;
  int scale = 0;
  bool excluded = false;
};

// A number of any size, exactly.
struct Decimal {
  // `text` is an optional minus, digits and an optional fraction.
  static Decimal Parse(std::string_view text);

  bool Fits(const Divisor& divisor) const;
  // The shortest spelling without an exponent.
  std::string Text() const;

  bool negative = false;  // False for zero.
  std::string whole;      // No leading zeros, but "0".
  std::string fraction;   // No trailing zeros.
};

// Negative, zero or positive, as `a` is below, at or above `b`.
int Compare(const Decimal& a, const Decimal& b);

struct Bound {
  Decimal value;
  bool lower = true;
  bool exclusive = false;

  // Whether a number is within the bound, given how it compares with `value`.
  bool Allows(int order) const { return order == 0 ? !exclusive : (order > 0) == lower; }
};

struct NumberSet {
  bool integers = true;
  bool fractions = true;   // Numbers that are not whole.
  bool canonical = false;  // Each is spelt only as Decimal::Text() spells it.
  std::vector<Bound> bounds;
  std::vector<Divisor> divisors;
};

// The JSON numbers of a set. They have no exponent, and
// those with a fraction have at most 15 significant digits, so that none turns into an exclusive
// bound when it is read as a double.
Automaton NumberAutomaton(const NumberSet& set, Effort& effort);

}  // namespace lockstep::grammar
