#include "protocol/parsers/python_scalars.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <utility>

#include "text/jinja/unicode.h"
#include "text/utf8.h"

namespace lockstep {
namespace {

bool IsDigits(std::string_view text) {
  return text.find_first_not_of("0123456789") == std::string_view::npos;
}

// Removes a sign from the start of `text`, and returns whether it was a minus.
bool TakeMinus(std::string_view& text) {
  const bool minus = text.starts_with('-');
  if (minus || text.starts_with('+')) text.remove_prefix(1);
  return minus;
}

// `text` is in `base`, and must fit in 64 bits.
std::optional<std::string> ToDecimal(std::string_view text, int base) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return std::to_string(value);
}

// `text` has neither a sign nor underscores.
std::optional<std::string> PythonNumberToJson(std::string_view text) {
  for (const auto& [letters, base] : {std::pair{"xX", 16}, {"oO", 8}, {"bB", 2}}) {
    if (text.starts_with('0') && text.find_first_of(letters) == 1) {
      return ToDecimal(text.substr(2), base);
    }
  }
  const std::string_view mantissa = text.substr(0, text.find_first_of("eE"));
  const std::string_view exponent = text.substr(mantissa.size());
  if (!exponent.empty()) {
    std::string_view power = exponent.substr(1);
    TakeMinus(power);
    if (power.empty() || !IsDigits(power)) return std::nullopt;
  }
  std::string_view whole = mantissa.substr(0, mantissa.find('.'));
  const bool has_point = whole.size() < mantissa.size();
  const std::string_view fraction = has_point ? mantissa.substr(whole.size() + 1) : "";
  if ((whole.empty() && fraction.empty()) || !IsDigits(whole) || !IsDigits(fraction)) {
    return std::nullopt;
  }
  whole.remove_prefix(std::min(whole.find_first_not_of('0'), whole.size()));
  std::string json(whole.empty() ? "0" : whole);
  if (has_point) json.append(".").append(fraction.empty() ? "0" : fraction);
  return json.append(exponent);
}

bool IsStringPrefix(std::string_view letters) {
  constexpr std::array<std::string_view, 6> kPrefixes{"", "r", "u", "f", "rf", "fr"};
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) {
    return std::ranges::equal(letters, prefix, {}, lower);
  });
}

// Removes up to `most` digits from `text`, and returns their value if there were `least` or more.
std::optional<char32_t> TakeCode(std::string_view& text, int base, int least, int most) {
  const std::string_view digits = text.substr(0, most);
  std::uint32_t code = 0;
  const auto count =
      std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr - digits.data();
  text.remove_prefix(count);
  if (count < least || code > 0x10FFFF) return std::nullopt;
  return code;
}

// The character for the escaped `code`. If `text` begins with the other half of its surrogate pair,
// that is removed.
std::string TakeCharacter(char32_t code, std::string_view& text) {
  if (code < 0xD800 || code >= 0xE000) return jinja::Encode(code);
  if (code < 0xDC00 && text.starts_with("\\u")) {
    std::string_view rest = text.substr(2);
    if (const char32_t low = TakeCode(rest, 16, 4, 4).value_or(0); low >= 0xDC00 && low < 0xE000) {
      text = rest;
      return jinja::Encode(0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00));
    }
  }
  return std::string(kReplacementCharacter);
}

// `text` begins after a backslash, and is not empty.
std::optional<std::string> TakeEscape(std::string_view& text) {
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
  if (const auto octal = TakeCode(text, 8, 1, 3)) return jinja::Encode(*octal);
  const char letter = text.front();
  if (letter == 'N') return std::nullopt;
  const std::size_t index = kLetters.find(letter);
  const int digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  // Python keeps the backslash of an escape that it does not know.
  if (index == std::string_view::npos && digits == 0 && letter != '\n') return "\\";
  text.remove_prefix(1);
  if (digits == 0) return letter == '\n' ? "" : std::string(1, kMeanings[index]);
  const std::optional<char32_t> code = TakeCode(text, 16, digits, digits);
  return code ? std::optional(TakeCharacter(*code, text)) : std::nullopt;
}

}  // namespace

std::optional<std::string> PythonWordToJson(std::string_view word) {
  if (word == "True" || word == "true") return "true";
  if (word == "False" || word == "false") return "false";
  if (word == "None" || word == "null") return "null";
  const bool negative = TakeMinus(word);
  if (word.starts_with('_')) return std::nullopt;
  std::string digits(word);
  std::erase(digits, '_');
  std::optional<std::string> json = PythonNumberToJson(digits);
  if (json && negative && json != "0") json->insert(0, "-");
  return json;
}

std::optional<std::string> TakePythonString(std::string_view prefix, std::string_view& text) {
  if (!IsStringPrefix(prefix)) return std::nullopt;
  const bool raw = prefix.find_first_of("rR") != std::string_view::npos;
  const bool formatted = prefix.find_first_of("fF") != std::string_view::npos;
  const char quote = text.front();
  const std::string_view quotes = text.substr(0, text.starts_with(std::string(3, quote)) ? 3 : 1);
  text.remove_prefix(quotes.size());

  std::string characters;
  while (!text.starts_with(quotes)) {
    // Each byte of a finished string has another after it.
    if (text.size() < 2) {
      text = {};
      return std::nullopt;
    }
    const char byte = text.front();
    text.remove_prefix(1);
    if (byte == '\\' && !raw) {
      const std::optional<std::string> escaped = TakeEscape(text);
      if (!escaped) return std::nullopt;
      characters += *escaped;
      continue;
    }
    characters += byte;
    if (byte == '\\' && (text.front() == quote || text.front() == '\\')) {
      characters += text.front();
      text.remove_prefix(1);
    } else if (formatted && (byte == '{' || byte == '}')) {
      if (text.front() != byte) return std::nullopt;
      text.remove_prefix(1);
    }
  }
  text.remove_prefix(quotes.size());
  return characters;
}

}  // namespace lockstep
