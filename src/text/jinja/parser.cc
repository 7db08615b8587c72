#include "text/jinja/parser.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "base/error.h"
#include "text/jinja/expression_parser.h"
#include "text/jinja/late_variables.h"
#include "text/jinja/token_stream.h"

namespace lockstep::jinja {
namespace {

constexpr std::size_t kMaxSourceBytes = 1 << 20;
constexpr int kMaxBlockNesting = 64;

class Parser {
 public:
  Parser(std::string_view source, int& line) : tokens_(source, line), expressions_(tokens_) {}

  Template Run() {
    Block body = ParseUntil({});
    return {.body = std::move(body), .names = expressions_.Names()};
  }

 private:
  void ExpectTagEnd() { tokens_.Expect(Token::Type::kTagEnd, "the end of the tag"); }

  // Stops before the name in a tag that is one of `ends`, or at the end if there are none.
  Block ParseUntil(std::initializer_list<std::string_view> ends) {
    const Nesting nesting(depth_, kMaxBlockNesting);
    Block block;
    while (!tokens_.Sees(Token::Type::kEnd)) {
      const Token& token = tokens_.Next();
      if (token.type == Token::Type::kText) {
        block.push_back({.type = Statement::Type::kOutput});
        block.back().expressions.push_back(
            {.type = Expression::Type::kString, .line = token.line, .text = token.text});
        continue;
      }
      if (token.type == Token::Type::kOutputBegin) {
        block.push_back({.type = Statement::Type::kOutput});
        block.back().expressions.push_back(expressions_.ParseTuple());
      } else if (std::any_of(ends.begin(), ends.end(),
                             [&](auto end) { return tokens_.Sees(end); })) {
        return block;
      } else {
        block.push_back(ParseStatement());
      }
      ExpectTagEnd();
    }
    if (ends.size() > 0) tokens_.Fail(fmt::format("'{}'", *ends.begin()));
    return block;
  }

  // Reads the end of the opening tag, then a block that `ends` closes.
  Block ParseBody(std::initializer_list<std::string_view> ends) {
    tokens_.Accept(":");
    ExpectTagEnd();
    return ParseUntil(ends);
  }

  void AddLastBody(Statement& statement, std::string_view end) {
    statement.blocks.push_back(ParseBody({end}));
    tokens_.Next();
  }

  void AddElse(Statement& statement, std::string_view end) {
    statement.blocks.push_back(tokens_.Accept("else") ? ParseBody({end}) : Block());
    tokens_.Next();
  }

  Statement ParseStatement() {
    const std::string& name = tokens_.Expect(Token::Type::kName, "the name of a tag").text;
    if (name == "if") return ParseIf();
    if (name == "for") return ParseFor();
    if (name == "set") return ParseSet();
    if (name == "macro") return ParseMacro();
    if (name == "filter") return ParseFilterBlock();
    if (name == "with") return ParseWith();
    if (name == "generation") return ParseGeneration();
    if (name != "break" && name != "continue") {
      throw Error("the tag '{}' is out of place or not supported", Excerpt(name));
    }
    if (!in_loop_) throw Error("'{}' is outside a loop", name);
    return {.type = name == "break" ? Statement::Type::kBreak : Statement::Type::kContinue};
  }

  Statement ParseIf() {
    Statement statement{.type = Statement::Type::kIf};
    do {
      statement.expressions.push_back(expressions_.ParseTuple(false));
      statement.blocks.push_back(ParseBody({"endif", "elif", "else"}));
    } while (tokens_.Accept("elif"));
    AddElse(statement, "endif");
    return statement;
  }

  Statement ParseFor() {
    Statement statement{.type = Statement::Type::kFor};
    statement.expressions.push_back(expressions_.ParseTarget());
    tokens_.Expect("in");
    statement.expressions.push_back(expressions_.ParseTuple(false));
    if (tokens_.Accept("if")) statement.expressions.push_back(expressions_.Parse());
    if (tokens_.Accept("recursive")) throw Error("recursive loops are not supported; use a macro");
    const bool outer = std::exchange(in_loop_, true);
    statement.blocks.push_back(ParseBody({"endfor", "else"}));
    in_loop_ = outer;
    AddElse(statement, "endfor");
    return statement;
  }

  Statement ParseSet() {
    Statement statement{.type = Statement::Type::kSet};
    statement.expressions.push_back(expressions_.ParseTarget());
    if (tokens_.Accept("=")) {
      statement.expressions.push_back(expressions_.ParseTuple());
      return statement;
    }
    statement.type = Statement::Type::kSetBlock;
    Expression value = expressions_.Make(Expression::Type::kCapture);
    if (tokens_.Accept("|")) value = expressions_.ParseFilters(std::move(value));
    statement.expressions.push_back(std::move(value));
    AddLastBody(statement, "endset");
    return statement;
  }

  Statement ParseFilterBlock() {
    Statement statement{.type = Statement::Type::kFilterBlock};
    statement.expressions.push_back(
        expressions_.ParseFilters(expressions_.Make(Expression::Type::kCapture)));
    AddLastBody(statement, "endfilter");
    return statement;
  }

  Statement ParseWith() {
    Statement statement{.type = Statement::Type::kWith};
    while (!tokens_.Sees(Token::Type::kTagEnd)) {
      if (statement.expressions.size() == 2 * kMaxArguments) tokens_.Fail("fewer assignments");
      if (!statement.expressions.empty()) tokens_.Expect(",");
      statement.expressions.push_back(expressions_.ParseTarget());
      tokens_.Expect("=");
      statement.expressions.push_back(expressions_.Parse());
    }
    AddLastBody(statement, "endwith");
    return statement;
  }

  // It marks the assistant's text for training. To a renderer it is only a scope.
  Statement ParseGeneration() {
    Statement statement{.type = Statement::Type::kWith};
    const bool outer = std::exchange(in_loop_, false);
    AddLastBody(statement, "endgeneration");
    in_loop_ = outer;
    return statement;
  }

  Statement ParseMacro() {
    Statement macro{.type = Statement::Type::kMacro};
    macro.expressions.push_back(expressions_.ParseVariable());
    tokens_.Expect("(");
    for (std::size_t count = 0; tokens_.NextItem(count, ")"); ++count) {
      if (count == kMaxArguments) tokens_.Fail("fewer parameters");
      macro.expressions.push_back(expressions_.ParseVariable());
      macro.expressions.push_back(tokens_.Accept("=") ? expressions_.Parse() : Expression());
    }
    const std::size_t varargs = expressions_.Mentions(kVarargsSymbol);
    const std::size_t kwargs = expressions_.Mentions(kKwargsSymbol);
    const bool outer = std::exchange(in_loop_, false);
    AddLastBody(macro, "endmacro");
    in_loop_ = outer;
    macro.takes_varargs = expressions_.Mentions(kVarargsSymbol) > varargs;
    macro.takes_kwargs = expressions_.Mentions(kKwargsSymbol) > kwargs;
    for (std::size_t i = 1; i < macro.expressions.size(); i += 2) {
      if (macro.expressions[i].symbol == kVarargsSymbol) macro.takes_varargs = false;
      if (macro.expressions[i].symbol == kKwargsSymbol) macro.takes_kwargs = false;
    }
    return macro;
  }

  TokenStream tokens_;
  ExpressionParser expressions_;
  int depth_ = 0;
  bool in_loop_ = false;
};

// Jinja lets a template mention a filter that does not exist, but only under a condition.
void RejectUnknownBuiltins(const Expression& expression, int& line) {
  if (expression.type == Expression::Type::kConditional) return;
  if (expression.type == Expression::Type::kBuiltin) {
    line = expression.line;
    expression.RequireBuiltin();
  }
  for (const Expression& operand : expression.operands) RejectUnknownBuiltins(operand, line);
}

void RejectUnknownBuiltins(const Block& block, int& line) {
  for (const Statement& statement : block) {
    if (statement.type == Statement::Type::kIf) continue;
    for (const Expression& value : statement.expressions) RejectUnknownBuiltins(value, line);
    for (const Block& inner : statement.blocks) RejectUnknownBuiltins(inner, line);
  }
}

}  // namespace

Template Parse(std::string_view source, int& line) {
  line = 1;
  if (source.size() > kMaxSourceBytes) {
    throw Error("the text is longer than {} bytes", kMaxSourceBytes);
  }
  Template parsed = Parser(source, line).Run();
  RejectUnknownBuiltins(parsed.body, line);
  HideLateVariables(parsed);
  return parsed;
}

}  // namespace lockstep::jinja
