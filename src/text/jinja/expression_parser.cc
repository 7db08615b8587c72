#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/jinja/filters.h"
#include "text/jinja/numbers.h"
#include "text/jinja/predicates.h"

namespace lockstep::jinja {
namespace {

constexpr int kMaxExpressionNesting = 48;  // A level takes a dozen frames of the stack.
constexpr int kMaxHeight = 256;

struct Spelling {
  std::string_view word;
  Operator op;
  int level;  // A higher one binds tighter.
};

constexpr int kComparisonLevel = 0;
constexpr int kPowerLevel = 4;
constexpr Spelling kOperators[] = {
    {"==", Operator::kEqual, 0},       {"!=", Operator::kNotEqual, 0},
    {"<", Operator::kLess, 0},         {"<=", Operator::kLessOrEqual, 0},
    {">", Operator::kGreater, 0},      {">=", Operator::kGreaterOrEqual, 0},
    {"in", Operator::kIn, 0},          {"+", Operator::kAdd, 1},
    {"-", Operator::kSubtract, 1},     {"~", Operator::kConcat, 2},
    {"*", Operator::kMultiply, 3},     {"/", Operator::kDivide, 3},
    {"//", Operator::kFloorDivide, 3}, {"%", Operator::kModulo, 3},
    {"**", Operator::kPower, 4},
};

std::optional<Value> NamedConstant(std::string_view name) {
  if (name == "true" || name == "True") return Value::Bool(true);
  if (name == "false" || name == "False") return Value::Bool(false);
  if (name == "none" || name == "None") return Value::None();
  return {};
}

}  // namespace

ExpressionParser::ExpressionParser(TokenStream& tokens) : tokens_(tokens) {
  for (const char* name : {"loop", "varargs", "kwargs"}) Intern(name);  // See kLoopSymbol.
}

Symbol ExpressionParser::Intern(const std::string& name) {
  const Symbol symbol = symbols_.try_emplace(name, Symbol{symbols_.size()}).first->second;
  mentions_.resize(symbols_.size());
  ++mentions_[static_cast<std::size_t>(symbol)];
  return symbol;
}

std::vector<std::string> ExpressionParser::Names() const {
  std::vector<std::string> names(symbols_.size());
  for (const auto& [name, symbol] : symbols_) names[static_cast<std::size_t>(symbol)] = name;
  return names;
}

Expression ExpressionParser::Make(Expression::Type type, std::vector<Expression> operands) const {
  int height = 1;
  for (const Expression& operand : operands) height = std::max(height, operand.height + 1);
  if (height > kMaxHeight) throw Error("an expression chains more than {} operations", kMaxHeight);
  return {.type = type, .line = tokens_.line(), .height = height, .operands = std::move(operands)};
}

template <typename... Operands>
Expression ExpressionParser::Combine(Expression::Type type, Operands... operands) const {
  std::vector<Expression> list;
  (list.push_back(std::move(operands)), ...);
  return Make(type, std::move(list));
}

Expression ExpressionParser::Constant(Value value) const {
  return {.line = tokens_.line(), .constant = std::move(value)};
}

template <typename ParseItem>
Expression ExpressionParser::ParseCommaSeparated(ParseItem parse_item) {
  Expression first = parse_item();
  if (!tokens_.Sees(",")) return first;
  std::vector<Expression> items;
  items.push_back(std::move(first));
  while (tokens_.Accept(",") && !tokens_.Sees(Token::Type::kTagEnd) && !tokens_.Sees(")")) {
    items.push_back(parse_item());
  }
  return Make(Expression::Type::kTuple, std::move(items));
}

Expression ExpressionParser::ParseTuple(bool allow_conditional) {
  return ParseCommaSeparated([&] { return allow_conditional ? Parse() : ParseOr(); });
}

Expression ExpressionParser::ParseVariable() {
  if (NamedConstant(tokens_.Peek().text)) tokens_.Fail("the name of a variable");
  const std::string& name = tokens_.Expect(Token::Type::kName, "the name of a variable").text;
  return {.type = Expression::Type::kVariable,
          .line = tokens_.line(),
          .text = name,
          .symbol = Intern(name)};
}

Expression ExpressionParser::ParseTarget() {
  const Nesting nesting(depth_, kMaxExpressionNesting);
  return ParseCommaSeparated([&] {
    if (tokens_.Accept("(")) {
      Expression inner = ParseTarget();
      tokens_.Expect(")");
      return inner;
    }
    Expression target = ParseVariable();
    if (!tokens_.Accept(".")) return target;
    target = Combine(Expression::Type::kAttribute, std::move(target));
    target.text = tokens_.Expect(Token::Type::kName, "an attribute").text;
    return target;
  });
}

Expression ExpressionParser::Parse() {
  const Nesting nesting(depth_, kMaxExpressionNesting);
  Expression value = ParseOr();
  while (tokens_.Accept("if")) {
    Expression condition = ParseOr();
    Expression otherwise = tokens_.Accept("else") ? Parse() : Constant(Value());
    value = Combine(Expression::Type::kConditional, std::move(value), std::move(condition),
                    std::move(otherwise));
  }
  return value;
}

Expression ExpressionParser::ParseOr() {
  Expression left = ParseAnd();
  while (tokens_.Accept("or")) left = Combine(Expression::Type::kOr, std::move(left), ParseAnd());
  return left;
}

Expression ExpressionParser::ParseAnd() {
  Expression left = ParseNot();
  while (tokens_.Accept("and")) left = Combine(Expression::Type::kAnd, std::move(left), ParseNot());
  return left;
}

Expression ExpressionParser::ParseNot() {
  if (!tokens_.Accept("not")) return ParseComparison();
  const Nesting nesting(depth_, kMaxExpressionNesting);
  return Combine(Expression::Type::kNot, ParseNot());
}

std::optional<Operator> ExpressionParser::AcceptOperator(int level) {
  if (level == kComparisonLevel && tokens_.Sees("in", 1) && tokens_.Accept("not")) {
    tokens_.Next();
    return Operator::kNotIn;
  }
  for (const Spelling& spelling : kOperators) {
    if (spelling.level == level && tokens_.Accept(spelling.word)) return spelling.op;
  }
  return {};
}

Expression ExpressionParser::ParseComparison() {
  std::vector<Expression> operands;
  std::vector<Operator> operators;
  operands.push_back(ParseBinary(kComparisonLevel + 1));
  while (const std::optional<Operator> op = AcceptOperator(kComparisonLevel)) {
    operators.push_back(*op);
    operands.push_back(ParseBinary(kComparisonLevel + 1));
  }
  if (operators.empty()) return std::move(operands[0]);
  Expression comparison = Make(Expression::Type::kComparison, std::move(operands));
  comparison.operators = std::move(operators);
  return comparison;
}

// Unlike Python's, Jinja's ** groups from the left and binds less tightly than a sign.
Expression ExpressionParser::ParseBinary(int level) {
  if (level > kPowerLevel) return ParseUnary();
  Expression left = ParseBinary(level + 1);
  while (const std::optional<Operator> op = AcceptOperator(level)) {
    left = Combine(Expression::Type::kBinary, std::move(left), ParseBinary(level + 1));
    left.operators.push_back(*op);
  }
  return left;
}

Expression ExpressionParser::ParseUnary() {
  Expression value = ParseSigned();
  while (tokens_.Sees("|") || tokens_.Sees("is")) {
    value =
        tokens_.Next().text == "|" ? ParseFilters(std::move(value)) : ParseTest(std::move(value));
  }
  return value;
}

Expression ExpressionParser::ParseSigned() {
  if (!tokens_.Sees("-") && !tokens_.Sees("+")) return ParsePostfix(ParsePrimary());
  const Nesting nesting(depth_, kMaxExpressionNesting);
  const bool minus = tokens_.Next().text == "-";
  Expression negated = Combine(Expression::Type::kNegate, ParseSigned());
  if (minus) return negated;
  return Combine(Expression::Type::kNegate, std::move(negated));
}

Expression ExpressionParser::ParsePrimary() {
  if (tokens_.Sees(Token::Type::kName)) {
    const std::optional<Value> constant = NamedConstant(tokens_.Peek().text);
    if (!constant) return ParseVariable();
    tokens_.Next();
    return Constant(*constant);
  }
  if (tokens_.Sees(Token::Type::kString)) {
    Expression string = Make(Expression::Type::kString);
    while (tokens_.Sees(Token::Type::kString)) string.text += tokens_.Next().text;
    return string;
  }
  if (tokens_.Sees(Token::Type::kInteger) || tokens_.Sees(Token::Type::kFloat))
    return ParseNumber();
  if (tokens_.Accept("{")) return ParseDict();
  if (tokens_.Accept("[")) {
    std::vector<Expression> items;
    while (tokens_.NextItem(items.size(), "]")) items.push_back(Parse());
    return Make(Expression::Type::kList, std::move(items));
  }
  if (!tokens_.Accept("(")) tokens_.Fail("an expression");
  Expression inner = tokens_.Sees(")") ? Make(Expression::Type::kTuple) : ParseTuple();
  tokens_.Expect(")");
  return inner;
}

Expression ExpressionParser::ParseNumber() {
  const Token& token = tokens_.Next();
  if (token.type == Token::Type::kFloat) return Constant(Value::Float(*ParseFloat(token.text)));
  const char prefix = token.text[1] | 0x20;
  const int base = prefix == 'x' ? 16 : (prefix == 'o' ? 8 : (prefix == 'b' ? 2 : 10));
  const std::optional<Int> number = ParseInteger(token.text, base);
  if (!number) throw Error("'{}' is not a number", Excerpt(token.text));
  return Constant(Value::Integer(*number));
}

Expression ExpressionParser::ParseDict() {
  std::vector<Expression> operands;
  while (tokens_.NextItem(operands.size(), "}")) {
    operands.push_back(Parse());
    tokens_.Expect(":");
    operands.push_back(Parse());
  }
  return Make(Expression::Type::kDict, std::move(operands));
}

Expression ExpressionParser::ParsePostfix(Expression value) {
  while (true) {
    if (tokens_.Sees("(")) {
      value = ParseCall(Expression::Type::kCall, std::move(value));
    } else if (tokens_.Accept("[")) {
      value = ParseSubscript(std::move(value));
      tokens_.Expect("]");
    } else if (!tokens_.Accept(".")) {
      return value;
    } else if (tokens_.Sees(Token::Type::kInteger)) {
      value = Combine(Expression::Type::kItem, std::move(value), ParseNumber());
    } else {
      value = Combine(Expression::Type::kAttribute, std::move(value));
      value.text = tokens_.Expect(Token::Type::kName, "an attribute").text;
    }
  }
}

Expression ExpressionParser::ParseSubscript(Expression object) {
  const auto parse_bound = [&] {
    return tokens_.Sees(":") || tokens_.Sees("]") ? Constant(Value::None()) : Parse();
  };
  Expression start = parse_bound();
  if (!tokens_.Accept(":"))
    return Combine(Expression::Type::kItem, std::move(object), std::move(start));
  Expression stop = parse_bound();
  tokens_.Accept(":");
  return Combine(Expression::Type::kSlice, std::move(object), std::move(start), std::move(stop),
                 parse_bound());
}

// A filter or a test may leave out the parentheses.
Expression ExpressionParser::ParseCall(Expression::Type type, Expression first) {
  std::vector<Expression> operands;
  std::vector<std::string> keywords;
  operands.push_back(std::move(first));
  const int line = tokens_.line();
  for (const bool open = tokens_.Accept("("); open && tokens_.NextItem(operands.size() - 1, ")");) {
    if (operands.size() > kMaxArguments) throw Error("a call has over {} arguments", kMaxArguments);
    if (!keywords.empty() && keywords.back() == "**") tokens_.Fail("')'");
    if (tokens_.Sees("**") || (tokens_.Sees("*") && std::ranges::count(keywords, "*") == 0)) {
      keywords.push_back(tokens_.Next().text);
    } else if (tokens_.Sees("=", 1) || !keywords.empty()) {
      keywords.push_back(tokens_.Expect(Token::Type::kName, "a keyword argument").text);
      tokens_.Expect("=");
    }
    operands.push_back(Parse());
  }
  Expression call = Make(type, std::move(operands));
  call.keywords = std::move(keywords);
  call.line = line;
  return call;
}

Expression ExpressionParser::ParseFilters(Expression input) {
  do {
    const std::string& name = tokens_.Expect(Token::Type::kName, "a filter").text;
    input = ParseCall(Expression::Type::kBuiltin, std::move(input));
    input.text = name;
    input.builtin = FindFilter(name);
  } while (tokens_.Accept("|"));
  return input;
}

Expression ExpressionParser::ParseTest(Expression input) {
  const bool negated = tokens_.Accept("not");
  const std::string& name = tokens_.Expect(Token::Type::kName, "a test").text;
  const bool bare_argument = tokens_.Sees(Token::Type::kSymbol)
                                 ? tokens_.Sees("[") || tokens_.Sees("{")
                                 : !(tokens_.Sees(Token::Type::kTagEnd) || tokens_.Sees("else") ||
                                     tokens_.Sees("or") || tokens_.Sees("and"));
  Expression test = bare_argument ? Combine(Expression::Type::kBuiltin, std::move(input),
                                            ParsePostfix(ParsePrimary()))
                                  : ParseCall(Expression::Type::kBuiltin, std::move(input));
  test.text = name;
  test.builtin = FindTest(name);
  if (!negated) return test;
  return Combine(Expression::Type::kNot, std::move(test));
}

}  // namespace lockstep::jinja
