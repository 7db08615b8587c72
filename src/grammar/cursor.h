#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "grammar/automaton.h"
#include "grammar/char_set.h"

namespace lockstep::grammar {

// What \d, \s and \w stand for.
enum class Shorthands {
  kEcmaScript,
  // As in Python and Rust, except that \w takes in every character beyond ASCII, since those two
  // do not agree on them.
  kUnicode,
};

// Reads the notation that regular expressions and GBNF share. Throws Error where it is malformed.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : text_(Characters(text)) {}

  bool done() const { return position_ == text_.size(); }
  std::size_t position() const { return position_; }
  void Rewind(std::size_t position) { position_ = position; }

  // The next character, or zero at the end of the text.
  char32_t Peek() const { return done() ? 0 : text_[position_]; }
  char32_t Next();
  bool Take(std::u32string_view expected);

  // Reads what follows a backslash, which must stand for one character.
  char32_t EscapedCharacter();
  // Reads such an escape, or one of \d, \s, \w and their opposites.
  CharSet Escape(Shorthands shorthands = Shorthands::kEcmaScript);
  // Reads a character class from after its "[", up to and including its "]".
  CharSet Class(Shorthands shorthands = Shorthands::kEcmaScript);
  // Takes *, +, ?, {n}, {n,} or {n,m} if one is next.
  std::optional<CountRange> Quantifier();

  // Throws an Error that gives the problem and its position.
  [[noreturn]] void Fail(std::string_view problem) const;

 private:
  char32_t Hex(int min_digits, int max_digits);
  std::optional<std::int64_t> Number();

  std::u32string text_;
  std::size_t position_ = 0;
};

}  // namespace lockstep::grammar
