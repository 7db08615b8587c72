#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"

namespace lockstep::jinja {

// The parser's position in a template. A `word` is a name or a symbol. Past the last token it
// keeps returning kEnd.
class TokenStream {
 public:
  // Keeps `line` at the line of the token last read or rejected.
  TokenStream(std::string_view source, int& line) : tokens_(Tokenize(source, line)), line_(line) {}

  const Token& Peek(std::size_t ahead = 0) const;
  const Token& Next();
  int line() const { return line_; }

  bool Sees(Token::Type type) const { return Peek().type == type; }
  bool Sees(std::string_view word, std::size_t ahead = 0) const;
  bool Accept(std::string_view word);

  // These throw an Error that says what was expected and what was found.
  void Expect(std::string_view word);
  const Token& Expect(Token::Type type, std::string_view description);
  [[noreturn]] void Fail(std::string_view expected);

  // Steps through a list separated by commas, which may end in one: true before each item, false
  // once `close` has been read. `count` is the number of items read.
  bool NextItem(std::size_t count, std::string_view close);

 private:
  std::vector<Token> tokens_;
  std::size_t position_ = 0;
  int& line_;
};

}  // namespace lockstep::jinja
