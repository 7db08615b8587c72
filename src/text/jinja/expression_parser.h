#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/syntax.h"
#include "text/jinja/token_stream.h"

namespace lockstep::jinja {

inline constexpr std::size_t kMaxArguments = 64;

// Parses expressions, with Jinja's precedence, and numbers the variables in them.
class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& tokens);

  Expression Parse();

  // Commas make a tuple without parentheses. `for` and `if` read an `if` that follows themselves.
  Expression ParseTuple(bool allow_conditional = true);

  Expression ParseVariable();
  Expression ParseTarget();

  // Parses `name(arguments)`, whose | has been read, and any further filters.
  Expression ParseFilters(Expression input);

  // Throws Error if the tree becomes too high, as a long chain of operators or filters makes it.
  Expression Make(Expression::Type type, std::vector<Expression> operands = {}) const;

  // How often a variable has been mentioned so far.
  std::size_t Mentions(Symbol symbol) const { return mentions_[static_cast<std::size_t>(symbol)]; }
  std::vector<std::string> Names() const;

 private:
  Symbol Intern(const std::string& name);
  template <typename... Operands>
  Expression Combine(Expression::Type type, Operands... operands) const;
  Expression Constant(Value value) const;

  Expression ParseOr();
  Expression ParseAnd();
  Expression ParseNot();
  Expression ParseComparison();
  std::optional<Operator> AcceptOperator(int level);
  Expression ParseBinary(int level);
  Expression ParseUnary();
  Expression ParseSigned();
  Expression ParsePrimary();
  Expression ParseNumber();
  Expression ParseDict();
  Expression ParsePostfix(Expression value);
  Expression ParseSubscript(Expression object);
  Expression ParseCall(Expression::Type type, Expression first);
  Expression ParseTest(Expression input);
  template <typename ParseItem>
  Expression ParseCommaSeparated(ParseItem parse_item);

  TokenStream& tokens_;
  std::map<std::string, Symbol> symbols_;
  std::vector<std::size_t> mentions_;
  int depth_ = 0;
};

}  // namespace lockstep::jinja
