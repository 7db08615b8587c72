#include "grammar/cursor.h"

#include <algorithm>
#include <cctype>
#include <utility>
#include <vector>

#include "text/jinja/unicode.h"

namespace lockstep::grammar {
namespace {

constexpr std::int64_t kMaxCount = 1'000'000;

bool IsSingle(const CharSet& set) {
  return set.ranges().size() == 1 && set.ranges()[0].first == set.ranges()[0].last;
}

CharSet DecimalDigits() {
  constexpr char32_t kFirstPlaneWithout = 0x20000;
  std::vector<CharSet::Range> digits;
  for (char32_t code = 0; code < kFirstPlaneWithout; ++code) {
    if (jinja::IsDecimal(code)) digits.push_back({code, code});
  }
  return CharSet(std::move(digits));
}

// `letter` is d, s or w.
const CharSet& Shorthand(char32_t letter, Shorthands shorthands) {
  static const CharSet digit({{'0', '9'}});
  static const CharSet word({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}});
  static const CharSet space = CharSet::Of(
      U"\t\n\v\f\r \u00A0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200A"
      U"\u2028\u2029\u202F\u205F\u3000\uFEFF");
  if (shorthands == Shorthands::kEcmaScript) {
    return letter == 'd' ? digit : letter == 's' ? space : word;
  }
  static const CharSet any_digit = DecimalDigits();
  static const CharSet any_word = word.With(CharSet({{0x80, CharSet::kLast}}));
  static const CharSet any_space =
      space.With(CharSet({{0x1C, 0x1F}, {0x85, 0x85}})).Without(CharSet::Of(U"\uFEFF"));
  return letter == 'd' ? any_digit : letter == 's' ? any_space : any_word;
}

}  // namespace

void Cursor::Fail(std::string_view problem) const {
  const std::u32string_view before = std::u32string_view(text_).substr(0, position_);
  const std::size_t newline = before.rfind('\n');
  if (newline == std::u32string_view::npos) throw Error("{} at character {}.", problem, position_);
  throw Error("{} on line {}, at character {}.", problem, 1 + std::ranges::count(before, '\n'),
              position_ - newline - 1);
}

char32_t Cursor::Next() {
  if (done()) Fail("It ends too early");
  return text_[position_++];
}

bool Cursor::Take(std::u32string_view expected) {
  if (!std::u32string_view(text_).substr(position_).starts_with(expected)) return false;
  position_ += expected.size();
  return true;
}

char32_t Cursor::Hex(int min_digits, int max_digits) {
  char32_t value = 0;
  int digits = 0;
  for (; digits < max_digits && Peek() < 128 && std::isxdigit(Peek()) != 0; ++digits) {
    const char32_t digit = Next();
    value = value * 16 + (digit <= '9' ? digit - '0' : (digit | 32) - 'a' + 10);
  }
  if (digits < min_digits || value > CharSet::kLast) Fail("An escape names no character");
  return value;
}

char32_t Cursor::EscapedCharacter() {
  const char32_t letter = Next();
  if (const std::size_t index = std::u32string_view(U"fnrtv0").find(letter);
      index != std::u32string_view::npos) {
    if (letter == '0' && Peek() >= '0' && Peek() <= '9') Fail("Octal escapes are not supported");
    return U"\f\n\r\t\v"[index];
  }
  if (letter == 'x') return Hex(2, 2);
  if (letter == 'c' && Peek() < 128 && std::isalpha(Peek()) != 0) return Next() % 32;
  if (letter != 'u' && letter != 'U') {
    if (letter >= 128 || std::isalnum(letter) == 0) return letter;
    Fail(fmt::format("\\{} is not supported", static_cast<char>(letter)));
  }

  if (Take(U"{")) {
    const char32_t value = Hex(1, 6);
    if (!Take(U"}")) Fail("An escape lacks its }");
    return value;
  }
  const char32_t value = letter == 'u' ? Hex(4, 4) : Hex(8, 8);
  const std::size_t after = position_;
  if (value >> 10 == 0xD800 >> 10 && Take(U"\\u")) {
    const char32_t low = Hex(4, 4);
    if (low >> 10 == 0xDC00 >> 10) return 0x10000 + ((value & 0x3FF) << 10) + (low & 0x3FF);
    Rewind(after);
  }
  return value;
}

CharSet Cursor::Escape(Shorthands shorthands) {
  for (const char32_t letter : {U'd', U's', U'w'}) {
    if (Peek() != letter && Peek() != letter - 'a' + 'A') continue;
    const CharSet& set = Shorthand(letter, shorthands);
    return Next() == letter ? set : set.Complement();
  }
  const CharSet set = CharSet::Of(std::u32string(1, EscapedCharacter()));
  if (set.empty()) Fail("Half of a surrogate pair is not a character");
  return set;
}

CharSet Cursor::Class(Shorthands shorthands) {
  const auto member = [&] {
    if (done()) Fail("A [ is not closed");
    return Take(U"\\") ? Escape(shorthands) : CharSet::Of(std::u32string(1, Next()));
  };
  const bool negated = Take(U"^");
  // Engines for regular expressions disagree on what these two mean.
  if (Peek() == ']') Fail("A ] that opens a class must be escaped");
  if (Take(U"[:")) Fail("POSIX classes are not supported");

  std::vector<CharSet::Range> ranges;
  while (!Take(U"]")) {
    const CharSet low = member();
    ranges.insert(ranges.end(), low.ranges().begin(), low.ranges().end());
    if (!IsSingle(low) || !Take(U"-")) continue;
    if (Peek() == ']') {
      ranges.push_back({'-', '-'});
      continue;
    }
    const CharSet high = member();
    if (!IsSingle(high) || high.ranges()[0].last < ranges.back().first) Fail("A range is invalid");
    ranges.back().last = high.ranges()[0].last;
  }
  const CharSet set(std::move(ranges));
  return negated ? set.Complement() : set;
}

std::optional<std::int64_t> Cursor::Number() {
  std::optional<std::int64_t> value;
  while (Peek() >= '0' && Peek() <= '9') {
    value = value.value_or(0) * 10 + (Next() - '0');
    if (*value > kMaxCount) Fail(fmt::format("A count is above {}", kMaxCount));
  }
  return value;
}

std::optional<CountRange> Cursor::Quantifier() {
  if (Take(U"*")) return CountRange{};
  if (Take(U"+")) return CountRange{.min = 1};
  if (Take(U"?")) return CountRange{.max = 1};

  const std::size_t start = position_;
  if (!Take(U"{")) return std::nullopt;
  const std::optional<std::int64_t> min = Number();
  std::optional<std::int64_t> max = min;
  if (Take(U",")) {
    while (Take(U" ")) {
    }
    max = Number();
  }
  if (!(min || max) || !Take(U"}")) {
    Rewind(start);
    return std::nullopt;
  }
  if (!min) Fail("A count lacks its lower bound");
  const CountRange range{*min, max.value_or(CountRange::kUnbounded)};
  if (range.empty()) Fail("A count's bounds are out of order");
  return range;
}

}  // namespace lockstep::grammar
