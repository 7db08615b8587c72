#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <utility>

#include "base/error.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"
#include "text/utf8.h"

namespace lockstep::jinja {
namespace {

constexpr std::size_t kMaxWordBytes = 255;  // So that comparing names counts as one step.

bool IsAsciiDigit(char c) { return c >= '0' && c <= '9'; }
bool IsWordByte(char c) {
  return IsAsciiDigit(c) || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

std::string NormalizeNewlines(std::string_view source) {
  std::string text;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

// Removes from `rest` what follows a backslash, and returns what the two stand for.
std::string Unescape(std::string_view& rest) {
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
  const char letter = rest[0];
  const bool octal = letter >= '0' && letter <= '7';
  if (!octal) rest.remove_prefix(1);
  if (letter == '\n') return "";
  if (const std::size_t i = kLetters.find(letter); i != kNowhere) return {kMeanings[i]};
  if (letter == 'N' || (letter & 0x80) != 0) throw Error("a string has an unsupported escape");
  if (!octal && letter != 'x' && letter != 'u' && letter != 'U') return {'\\', letter};

  const std::size_t width = octal ? 3 : (letter == 'x' ? 2 : (letter == 'u' ? 4 : 8));
  const std::string_view digits = rest.substr(0, width);
  std::uint32_t code = 0;
  const std::size_t read =
      std::from_chars(digits.begin(), digits.end(), code, octal ? 8 : 16).ptr - digits.begin();
  if ((!octal && read != width) || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
    throw Error("a string has an escape that is not a character");
  }
  rest.remove_prefix(read);
  return Encode(code);
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : source_(source), rest_(source), line_(line) {}

  std::vector<Token> Run() && {
    while (ReadTextBefore(FindTag())) {
      const char kind = rest_[1];
      const std::size_t raw = MatchKeyword(rest_, "raw");
      if (raw != kNowhere && rest_[raw] != '+') {
        ReadRaw(raw);
        continue;
      }
      Skip(OpeningSize(rest_));
      kind == '#' ? SkipComment() : ReadTag(kind == '%');
    }
    Emit(Token::Type::kEnd, "");
    return std::move(tokens_);
  }

 private:
  static std::size_t OpeningSize(std::string_view tag) {
    return tag.size() > 2 && (tag[2] == '-' || tag[2] == '+') ? 3 : 2;
  }

  static bool Closes(std::string_view text, bool block) {
    if (text.starts_with('-') || (block && text.starts_with('+'))) text.remove_prefix(1);
    return text.starts_with(block ? "%}" : "}}");
  }

  // If `text` starts with the tag {% keyword %}, the offset of its closing delimiter.
  static std::size_t MatchKeyword(std::string_view text, std::string_view keyword) {
    if (!text.starts_with("{%")) return kNowhere;
    std::string_view rest = StripLeft(text.substr(OpeningSize(text)));
    if (!rest.starts_with(keyword)) return kNowhere;
    rest = StripLeft(rest.substr(keyword.size()));
    return Closes(rest, true) ? text.size() - rest.size() : kNowhere;
  }

  char At(std::size_t i) const { return i < rest_.size() ? rest_[i] : '\0'; }
  void Emit(Token::Type type, std::string_view text) {
    tokens_.push_back({type, std::string(text), line_});
  }

  void Skip(std::size_t size) {
    line_ += std::count(rest_.begin(), rest_.begin() + size, '\n');
    rest_.remove_prefix(size);
  }

  void SkipSpace() { Skip(rest_.size() - StripLeft(rest_).size()); }

  void Take(Token::Type type, std::size_t size) {
    if (size > kMaxWordBytes) throw Error("a name or number is over {} bytes long", kMaxWordBytes);
    Emit(type, rest_.substr(0, size));
    Skip(size);
  }

  std::size_t FindTag() const {
    std::size_t i = rest_.find('{');
    while (i != kNowhere && At(i + 1) != '{' && At(i + 1) != '%' && At(i + 1) != '#') {
      i = rest_.find('{', i + 1);
    }
    return i;
  }

  // Returns whether there is a tag at offset `tag`.
  bool ReadTextBefore(std::size_t tag) {
    std::string_view text = rest_.substr(0, tag);
    const std::size_t size = text.size();
    if (tag != kNowhere && At(tag + 2) == '-') {
      text = StripRight(text);
    } else if (tag != kNowhere && At(tag + 2) != '+' && At(tag + 1) != '{') {
      const std::size_t indent = text.rfind('\n') + 1;
      const std::size_t offset = source_.size() - rest_.size() + indent;
      const bool starts_line = offset == 0 || source_[offset - 1] == '\n';
      if (starts_line && StripLeft(text.substr(indent)).empty()) text = text.substr(0, indent);
    }
    if (!text.empty()) Emit(Token::Type::kText, text);
    Skip(size);
    return tag != kNowhere;
  }

  void SkipClosing(bool trim_newline) {
    const char sign = rest_[0];
    Skip(sign == '-' || sign == '+' ? 3 : 2);
    if (sign == '-') {
      SkipSpace();
    } else if (sign != '+' && trim_newline && At(0) == '\n') {
      Skip(1);
    }
  }

  void SkipComment() {
    const std::size_t end = rest_.find("#}");
    if (end == kNowhere) throw Error("a comment is not closed");
    Skip(end > 0 && (At(end - 1) == '-' || At(end - 1) == '+') ? end - 1 : end);
    SkipClosing(true);
  }

  void ReadRaw(std::size_t closing) {
    Skip(closing);
    SkipClosing(false);
    std::size_t end = rest_.find("{%");
    while (end != kNowhere && MatchKeyword(rest_.substr(end), "endraw") == kNowhere) {
      end = rest_.find("{%", end + 1);
    }
    if (end == kNowhere) throw Error("'raw' has no 'endraw'");
    ReadTextBefore(end);
    Skip(MatchKeyword(rest_, "endraw"));
    SkipClosing(true);
  }

  void ReadTag(bool block) {
    Emit(block ? Token::Type::kBlockBegin : Token::Type::kOutputBegin, block ? "{%" : "{{");
    int open_braces = 0;  // The end of a dict must not be taken for the end of the tag.
    for (SkipSpace(); open_braces > 0 || !Closes(rest_, block); SkipSpace()) {
      if (rest_.empty()) throw Error("a tag is not closed");
      open_braces += At(0) == '{' ? 1 : (At(0) == '}' ? -1 : 0);
      ReadToken();
    }
    Emit(Token::Type::kTagEnd, block ? "%}" : "}}");
    SkipClosing(block);
  }

  void ReadToken() {
    if (At(0) == '"' || At(0) == '\'') return ReadString();
    if (IsAsciiDigit(At(0))) return ReadNumber();
    if (IsWordByte(At(0))) return Take(Token::Type::kName, SkipWhile(0, IsWordByte));
    for (const std::string_view symbol : {"//", "**", "==", "!=", "<=", ">="}) {
      if (rest_.starts_with(symbol)) return Take(Token::Type::kSymbol, 2);
    }
    if (std::string_view("+-*/%~[](){}<>=.:|,").find(At(0)) == kNowhere) {
      throw Error("unexpected character '{}'", PopFront(rest_));
    }
    Take(Token::Type::kSymbol, 1);
  }

  std::size_t SkipWhile(std::size_t i, bool (*matches)(char)) const {
    while (matches(At(i))) ++i;
    return i;
  }

  std::size_t SkipDigits(std::size_t i) const {
    while (IsAsciiDigit(At(i)) || (At(i) == '_' && IsAsciiDigit(At(i + 1)))) ++i;
    return i;
  }

  void ReadNumber() {
    if (At(0) == '0' && std::string_view("xXoObB").find(At(1)) != kNowhere) {
      return Take(Token::Type::kInteger, SkipWhile(0, IsWordByte));
    }
    const std::size_t whole = SkipDigits(0);
    if (rest_.data()[-1] == '.') return Take(Token::Type::kInteger, whole);  // As in `rows.0.1`.
    std::size_t end =
        At(whole) == '.' && IsAsciiDigit(At(whole + 1)) ? SkipDigits(whole + 1) : whole;
    if (At(end) == 'e' || At(end) == 'E') {
      const std::size_t exponent = end + (At(end + 1) == '-' || At(end + 1) == '+' ? 2 : 1);
      if (IsAsciiDigit(At(exponent))) end = SkipDigits(exponent);
    }
    Take(end == whole ? Token::Type::kInteger : Token::Type::kFloat, end);
  }

  void ReadString() {
    std::string value;
    std::string_view rest = rest_.substr(1);
    while (!rest.starts_with(rest_[0])) {
      if (rest.size() < 2) throw Error("a string is not closed");
      const std::string_view character = PopFront(rest);
      value += character == "\\" ? Unescape(rest) : character;
    }
    Emit(Token::Type::kString, value);
    Skip(rest_.size() - rest.size() + 1);
  }

  std::string_view source_;
  std::string_view rest_;
  int& line_;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> Tokenize(std::string_view source, int& line) {
  line = 1;
  if (!IsUtf8(source)) throw Error("the text is not UTF-8");
  const std::string text = NormalizeNewlines(source);
  return Lexer(text, line).Run();
}

}  // namespace lockstep::jinja
