#include "text/jinja/numbers.h"

#include <charconv>
#include <cmath>
#include <cstdint>
#include <string>

#include "base/error.h"
#include "text/jinja/unicode.h"

namespace lockstep::jinja {
namespace {

struct Numeral {
  bool negative = false;
  std::string digits;  // Without the underscores that stood between them.
};

Numeral Clean(std::string_view text) {
  text = StripLeft(StripRight(text));
  Numeral numeral{.negative = text.starts_with('-')};
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  const auto is_digit = [&](std::size_t i) {
    return i < text.size() && std::string_view("_.+-").find(text[i]) == std::string_view::npos;
  };
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '_' || !is_digit(i - 1) || !is_digit(i + 1)) numeral.digits += text[i];
  }
  return numeral;
}

bool Parsed(std::from_chars_result result, std::string_view digits) {
  if (result.ec == std::errc::invalid_argument || result.ptr != digits.end()) return false;
  if (result.ec != std::errc()) throw Error("the number {} is out of range", Excerpt(digits));
  return true;
}

}  // namespace

std::optional<Int> ParseInteger(std::string_view text, int base) {
  const Numeral numeral = Clean(text);
  std::string_view digits = numeral.digits;
  const char prefix = digits.size() > 2 && digits[0] == '0' ? digits[1] | 0x20 : 0;
  if ((prefix == 'x' && base == 16) || (prefix == 'o' && base == 8) ||
      (prefix == 'b' && base == 2)) {
    digits.remove_prefix(2);
  }
  std::uint64_t magnitude = 0;
  if (!Parsed(std::from_chars(digits.begin(), digits.end(), magnitude, base), digits)) return {};
  return numeral.negative ? -Int{magnitude} : Int{magnitude};
}

std::optional<double> ParseFloat(std::string_view text) {
  const Numeral numeral = Clean(text);
  const std::string_view digits = numeral.digits;
  double magnitude = 0;
  if (digits.starts_with('-')) return {};
  if (!Parsed(std::from_chars(digits.begin(), digits.end(), magnitude), digits)) return {};
  return numeral.negative ? -magnitude : magnitude;
}

Int Truncate(const Value& number) {
  if (number.IsInteger()) return number.integer();
  const double value = number.number();
  if (!(std::abs(value) < 0x1p120)) throw Error("{} is out of range for an integer", value);
  return static_cast<Int>(value);
}

}  // namespace lockstep::jinja
