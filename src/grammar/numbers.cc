#include "grammar/numbers.h"

#include <algorithm>

#include "base/ids.h"
#include "grammar/regex.h"

namespace lockstep::grammar {
namespace {

constexpr int kExactDigits = 15;  // A double tells apart all decimals of this many digits.

int Sign(int value) { return static_cast<int>(value > 0) - static_cast<int>(value < 0); }

// Compares a number with a bound as the number's characters go by.
struct Comparison {
  int negative;
  int in_fraction;
  int digits;  // Read in this part, as far as that still matters.
  int order;   // Of the magnitudes, by the digits so far.

  void EndWhole(const Decimal& bound) {
    if (in_fraction != 0) return;
    if (digits != Count(bound.whole)) order = Sign(digits - Count(bound.whole));
    in_fraction = 1;
    digits = 0;
  }

  void Read(char character, const Decimal& bound) {
    if (character == '-') {
      negative = 1;
    } else if (character == '.') {
      EndWhole(bound);
    } else if (in_fraction == 0) {
      if (digits >= Count(bound.whole)) {
        order = 1;
      } else if (order == 0) {
        order = Sign(character - bound.whole[digits]);
      }
      digits = std::min(digits + 1, Count(bound.whole) + 1);
    } else if (order == 0) {
      const bool within = digits < Count(bound.fraction);
      order = Sign(character - (within ? bound.fraction[digits] : '0'));
      digits = order != 0 ? 0 : digits + static_cast<int>(within);
    }
  }

  int Result(const Decimal& bound) {
    if ((negative != 0) != bound.negative) return bound.negative ? 1 : -1;
    EndWhole(bound);
    if (order == 0 && digits < Count(bound.fraction)) order = -1;
    return bound.negative ? -order : order;
  }
};

// The numbers within `bound`. It may also accept malformed numbers, and may misjudge minus zero.
Automaton Within(const Bound& bound, Effort& effort) {
  const auto visit = [&](const Automaton::Key& key, const Automaton::Go& go) {
    Comparison state{key[0], key[1], key[2], key[3]};
    for (const char32_t character : std::u32string_view(U"-.0123456789")) {
      Comparison next = state;
      next.Read(static_cast<char>(character), bound.value);
      go({character, character}, {next.negative, next.in_fraction, next.digits, next.order});
    }
    return bound.Allows(state.Result(bound.value));
  };
  return Automaton::Explore({0, 0, 0, 0}, visit, effort);
}

// The multiples of `divisor`. It may also accept malformed numbers.
Automaton Multiples(const Divisor& divisor, Effort& effort) {
  // A key is the remainder of the digits so far, and how many of them follow the point.
  constexpr int kBeforePoint = -1;
  const auto visit = [&](const Automaton::Key& key, const Automaton::Go& go) {
    int remainder = key[0];
    const int decimals = key[1];
    if (decimals == kBeforePoint) {
      go({'-', '-'}, key);
      go({'.', '.'}, {remainder, 0});
    }
    if (decimals == divisor.scale) {
      go({'0', '0'}, key);
    } else {
      for (char32_t digit = '0'; digit <= '9'; ++digit) {
        go({digit, digit}, {(remainder * 10 + static_cast<int>(digit - '0')) % divisor.units,
                            decimals == kBeforePoint ? decimals : decimals + 1});
      }
    }
    for (int place = std::max(decimals, 0); place < divisor.scale; ++place) {
      remainder = remainder * 10 % divisor.units;
    }
    return remainder == 0;
  };
  return Automaton::Explore({0, kBeforePoint}, visit, effort);
}

Automaton Spellings(bool integer, Effort& effort) {
  std::string nonzero = R"([1-9]\d*)";
  if (integer) return RegexAutomaton("0|-?" + nonzero, effort);
  nonzero += fmt::format(R"(|0\.0{{0,20}}[1-9]\d{{0,{}}})", kExactDigits - 1);
  for (int whole = 1; whole < kExactDigits; ++whole) {
    nonzero += fmt::format(R"(|[1-9]\d{{{}}}\.\d{{1,{}}})", whole - 1, kExactDigits - whole);
  }
  return RegexAutomaton(fmt::format(R"(0(\.0{{1,20}})?|-?({}))", nonzero), effort);
}

}  // namespace

Decimal Decimal::Parse(std::string_view text) {
  const bool minus = text.starts_with('-');
  text.remove_prefix(minus ? 1 : 0);
  const std::size_t point = text.find('.');
  Decimal number{.whole = std::string(text.substr(0, point))};
  if (point != std::string_view::npos) number.fraction = text.substr(point + 1);
  number.fraction.erase(number.fraction.find_last_not_of('0') + 1);
  number.negative = minus && (number.whole != "0" || !number.fraction.empty());
  return number;
}

bool Decimal::Fits(const Divisor& divisor) const {
  if (Count(fraction) > divisor.scale) return divisor.excluded;
  int remainder = 0;
  for (const char digit : whole + fraction + std::string(divisor.scale - Count(fraction), '0')) {
    remainder = (remainder * 10 + (digit - '0')) % divisor.units;
  }
  return (remainder == 0) != divisor.excluded;
}

std::string Decimal::Text() const {
  return (negative ? "-" : "") + whole + (fraction.empty() ? "" : "." + fraction);
}

int Compare(const Decimal& a, const Decimal& b) {
  if (a.negative != b.negative) return a.negative ? -1 : 1;
  int order = Count(a.whole) - Count(b.whole);
  if (order == 0) order = a.whole.compare(b.whole);
  if (order == 0) order = a.fraction.compare(b.fraction);
  return a.negative ? -Sign(order) : Sign(order);
}

Automaton NumberAutomaton(const NumberSet& set, Effort& effort) {
  const bool whole =
      !set.fractions || std::ranges::any_of(set.divisors, [](const Divisor& divisor) {
        return divisor.scale == 0 && !divisor.excluded;
      });
  Automaton numbers = Spellings(whole, effort);
  const auto remove = [&](std::string_view pattern) {
    numbers = numbers.Without(RegexAutomaton(pattern, effort), effort);
  };
  if (!set.integers) remove(R"(-?\d+(\.0+)?)");
  if (set.canonical) remove(R"(-?\d+\.\d*0)");
  for (const Bound& bound : set.bounds) numbers = numbers.Intersect(Within(bound, effort), effort);
  for (const Divisor& divisor : set.divisors) {
    const Automaton multiples = Multiples(divisor, effort);
    numbers = divisor.excluded ? numbers.Without(multiples, effort)
                               : numbers.Intersect(multiples, effort);
  }
  return numbers;
}

}  // namespace lockstep::grammar
