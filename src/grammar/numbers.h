#pragma once

#include <span>
#include <string>
#include <string_view>

#include "grammar/automaton.h"

namespace lockstep::grammar {

// A number of any size, exactly.
struct Decimal {
  // `text` is an optional minus, digits and an optional fraction.
  static Decimal Parse(std::string_view text);

  bool IsMultipleOf(int divisor) const;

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

// JSON numbers within all `bounds` and divisible by all `divisors`. They have no exponent, and
// those with a fraction have at most 15 significant digits, so that none turns into an exclusive
// bound when it is read as a double.
Automaton NumberAutomaton(bool integer, std::span<const Bound> bounds,
                          std::span<const int> divisors, Effort& effort);

}  // namespace lockstep::grammar
