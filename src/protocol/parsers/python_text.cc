#include "protocol/parsers/python_text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstdint>
#include <utility>

#include <fmt/format.h>

#include "base/error.h"
#include "base/json.h"
#include "protocol/parsers/json_text.h"
#include "text/jinja/unicode.h"
#include "text/python_literal.h"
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

// The JSON for a number or a constant of Python, or for one of JSON's own constants.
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

// Reads one string literal, removes it from the start of `text` and returns its characters. `text`
// begins at the opening quote, and `prefix` holds the letters before that. Bytes, a faulty escape,
// \N{...} and a replacement field give nothing. So does an unfinished string, which empties `text`.
//
// Unlike Python, it lets a line break stand between single quotes, joins the escapes of a surrogate
// pair, and makes U+FFFD of a lone surrogate.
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

// A call comes back in the next request, which may not hold a number such as 1e999.
bool CanBeSentBack(const std::string& json) try {
  ParseJson(json);
  return true;
} catch (const Error&) {
  return false;
}

// Each method removes what it reads from the borrowed text, and those that read a value return its
// JSON. None looks ahead and then fails, so a failure for want of text leaves the text empty.
class PythonCallsReader {
 public:
  explicit PythonCallsReader(std::string_view& text) : text_(text) {}

  std::vector<PythonCall> List(bool ended) {
    if (!Accept('[')) return {};
    std::vector<PythonCall> calls;
    for (;;) {
      TakeWhile(IsSpace);
      const std::string_view name = TakeWhile(IsCallNameByte);
      std::optional<std::string> arguments =
          !name.empty() && Accept('(') ? Arguments() : std::nullopt;
      if (!arguments) return {};
      calls.push_back({std::string(name), std::move(*arguments)});
      TakeWhile(IsSpace);
      const bool comma = Accept(',');
      TakeWhile(IsSpace);
      if (Accept(']') || (ended && text_.empty())) return calls;
      if (!comma) return {};
    }
  }

  std::optional<std::string> WholeLiteral() {
    std::optional<std::string> json = Literal(1);
    SkipSpaceAndComments();
    return json && text_.empty() && CanBeSentBack(*json) ? json : std::nullopt;
  }

 private:
  static bool IsSpace(char byte) { return IsBlank(byte); }
  static bool IsWordByte(char byte) { return IsCallNameByte(byte) || byte == '+'; }

  std::optional<std::string> Arguments() {
    std::vector<std::string> members;
    for (bool comma = true; !AcceptSign(')'); comma = AcceptSign(',')) {
      const std::string_view keyword = TakeWhile(IsCallNameByte);
      if (!comma || keyword.empty() || !AcceptSign('=')) return std::nullopt;
      const std::optional<std::string> value = Literal(1);
      if (!value) return std::nullopt;
      // No byte of a keyword needs an escape.
      members.push_back(fmt::format("\"{}\": {}", keyword, *value));
    }
    std::string json = fmt::format("{{{}}}", fmt::join(members, ", "));
    return CanBeSentBack(json) ? std::optional(std::move(json)) : std::nullopt;
  }

  // `depth` counts the brackets around the value.
  std::optional<std::string> Literal(int depth) {
    if (depth > kMaxJsonDepth) return std::nullopt;
    if (AcceptSign('[')) return Collection(']', depth);
    if (Accept('(')) return Collection(')', depth);
    if (Accept('{')) return Collection('}', depth);
    const std::string_view word = TakeWhile(IsWordByte);
    return AtQuote() ? Strings(word) : PythonWordToJson(word);
  }

  // Neighbouring strings make one.
  std::optional<std::string> Strings(std::string_view prefix) {
    std::string joined;
    while (AtQuote()) {
      const std::optional<std::string> characters = TakePythonString(prefix, text_);
      if (!characters) return std::nullopt;
      joined += *characters;
      SkipSpaceAndComments();
      prefix = TakeWhile(IsWordByte);
    }
    if (!prefix.empty()) return std::nullopt;
    return '"' + EscapeJson(joined) + '"';
  }

  // "{}" is a dictionary, "{1}" a set and "(1,)" a tuple, but "(1)" is only 1.
  std::optional<std::string> Collection(char closer, int depth) {
    std::vector<std::string> items;
    bool dictionary = closer == '}';
    bool comma = true;
    for (; !AcceptSign(closer); comma = AcceptSign(',')) {
      std::optional<std::string> item = comma ? Literal(depth + 1) : std::nullopt;
      if (!item) return std::nullopt;
      const bool is_key = closer == '}' && AcceptSign(':');
      if (items.empty()) dictionary = is_key;
      if (is_key) item = Entry(*item, depth + 1);
      if (!item || is_key != dictionary) return std::nullopt;
      items.push_back(std::move(*item));
    }
    if (closer == ')' && items.size() == 1 && !comma) return std::move(items.front());
    const std::string joined = fmt::format("{}", fmt::join(items, ", "));
    return dictionary ? '{' + joined + '}' : '[' + joined + ']';
  }

  std::optional<std::string> Entry(const std::string& key, int depth) {
    if (key.starts_with('[') || key.starts_with('{')) return std::nullopt;
    const std::optional<std::string> value = Literal(depth);
    if (!value) return std::nullopt;
    return (key.starts_with('"') ? key : '"' + key + '"') + ": " + *value;
  }

  bool AtQuote() const { return text_.starts_with('\'') || text_.starts_with('"'); }

  std::string_view TakeWhile(bool (*fits)(char)) {
    const std::string_view run(text_.begin(), std::ranges::find_if_not(text_, fits));
    text_.remove_prefix(run.size());
    return run;
  }

  void SkipSpaceAndComments() {
    for (TakeWhile(IsSpace); Accept('#'); TakeWhile(IsSpace)) {
      TakeWhile([](char byte) { return byte != '\n'; });
    }
  }

  bool Accept(char byte) {
    const bool found = text_.starts_with(byte);
    if (found) text_.remove_prefix(1);
    return found;
  }

  bool AcceptSign(char sign) {
    SkipSpaceAndComments();
    return Accept(sign);
  }

  std::string_view& text_;
};

}  // namespace

std::vector<PythonCall> TakePythonCalls(std::string_view& text, bool ended) {
  return PythonCallsReader(text).List(ended);
}

std::optional<std::string> PythonToJson(std::string_view text) {
  return PythonCallsReader(text).WholeLiteral();
}

std::string UnescapePython(std::string_view text) {
  std::string characters;
  while (!text.empty()) {
    const char byte = text.front();
    text.remove_prefix(1);
    std::string_view rest = text;
    const auto escaped = byte == '\\' && !rest.empty() ? TakeEscape(rest) : std::nullopt;
    characters += escaped.value_or(std::string(1, byte));
    if (escaped) text = rest;
  }
  return characters;
}

}  // namespace lockstep
