#include "text/jinja/token_stream.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/value.h"

namespace lockstep::jinja {

const Token& TokenStream::Peek(std::size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& TokenStream::Next() {
  const Token& token = Peek();
  ++position_;
  line_ = token.line;
  return token;
}

bool TokenStream::Sees(std::string_view word, std::size_t ahead) const {
  const Token& token = Peek(ahead);
  return (token.type == Token::Type::kName || token.type == Token::Type::kSymbol) &&
         token.text == word;
}

bool TokenStream::Accept(std::string_view word) {
  if (!Sees(word)) return false;
  Next();
  return true;
}

void TokenStream::Expect(std::string_view word) {
  if (!Accept(word)) Fail(fmt::format("'{}'", word));
}

const Token& TokenStream::Expect(Token::Type type, std::string_view description) {
  if (!Sees(type)) Fail(description);
  return Next();
}

void TokenStream::Fail(std::string_view expected) {
  const Token& found = Next();
  if (found.type == Token::Type::kEnd) throw Error("expected {}, but the template ends", expected);
  throw Error("expected {}, but found '{}'", expected, Excerpt(found.text));
}

bool TokenStream::NextItem(std::size_t count, std::string_view close) {
  if (count > 0 && !Sees(close) && !Accept(",")) Fail(fmt::format("',' or '{}'", close));
  return !Accept(close);
}

}  // namespace lockstep::jinja
