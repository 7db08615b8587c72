#include "text/jinja/content_loops.h"

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lockstep::jinja {
namespace {

bool IsVariable(const Expression& value) { return value.type == Expression::Type::kVariable; }

// The value beneath any filters, tests and slices.
const Expression& Unfiltered(const Expression& value) {
  using enum Expression::Type;
  const Expression* inner = &value;
  while (inner->type == kBuiltin || inner->type == kSlice) inner = &inner->operands.front();
  return *inner;
}

// "a" for a variable and "ns.a" for an attribute of one. Empty for anything else.
std::string DottedName(const Expression& value) {
  if (IsVariable(value)) return value.text;
  if (value.type != Expression::Type::kAttribute || !IsVariable(value.operands[0])) return "";
  return value.operands[0].text + "." + value.text;
}

std::size_t FirstKeyword(const Expression& call) {
  return call.operands.size() - call.keywords.size();
}

// Like vLLM, this goes by names alone and disregards scopes. It borrows the template.
class ContentLoopFinder {
 public:
  explicit ContentLoopFinder(const Block& body) { Gather(body); }

  // vLLM gives up, and passes strings, at a loop that unpacks its messages or parts.
  bool FindsOne() {
    const std::set<std::string> lists = NamesOfMessages();
    for (const Loop& loop : loops_) {
      if (!lists.contains(DottedName(Unfiltered(loop.source())))) continue;
      if (!IsVariable(loop.target())) return false;
      messages_.insert(loop.target().text);
    }
    for (const Expression* call : calls_) NoteArguments(*call);
    for (const Loop& loop : loops_) {
      if (IsOverContent(loop)) return IsVariable(loop.target());
    }
    return false;
  }

 private:
  struct Loop {
    const Expression& target() const { return statement->expressions[0]; }
    const Expression& source() const { return statement->expressions[1]; }

    const Statement* statement;
    std::vector<const Statement*> macros;  // Those that it lies within.
  };

  void Gather(const Expression& expression) {
    if (expression.type == Expression::Type::kCall && IsVariable(expression.operands[0])) {
      calls_.push_back(&expression);
    }
    for (const Expression& operand : expression.operands) Gather(operand);
  }

  void Gather(const Block& block) {
    using enum Statement::Type;
    for (const Statement& statement : block) {
      const std::vector<Expression>& parts = statement.expressions;
      if (statement.type == kFor) loops_.push_back({&statement, open_macros_});
      if (statement.type == kSet) NoteAssignment(parts[0], parts[1]);
      for (const Expression& part : parts) Gather(part);
      if (statement.type == kMacro) open_macros_.push_back(&statement);
      for (const Block& inner : statement.blocks) Gather(inner);
      if (statement.type == kMacro) open_macros_.pop_back();
    }
  }

  void NoteAssignment(const Expression& target, const Expression& value) {
    const std::string name = DottedName(target);
    if (name.empty()) return;
    aliases_[DottedName(Unfiltered(value))].push_back(name);
    if (value.type != Expression::Type::kCall || DottedName(value.operands[0]) != "namespace") {
      return;
    }
    for (std::size_t i = 0; i < value.keywords.size(); ++i) {
      const Expression& argument = value.operands[FirstKeyword(value) + i];
      aliases_[DottedName(Unfiltered(argument))].push_back(name + "." + value.keywords[i]);
    }
  }

  std::set<std::string> NamesOfMessages() {
    std::set<std::string> names;
    for (std::vector<std::string> pending{"messages"}; !pending.empty();) {
      const auto [name, is_new] = names.insert(std::move(pending.back()));
      pending.pop_back();
      if (is_new) pending.insert(pending.end(), aliases_[*name].begin(), aliases_[*name].end());
    }
    return names;
  }

  bool IsContent(const Expression& filtered) const {
    using enum Expression::Type;
    const Expression& value = Unfiltered(filtered);
    const bool is_item = value.type == kItem && value.operands[1].type == kString;
    if (!is_item && value.type != kAttribute) return false;
    const Expression& owner = value.operands[0];
    return (is_item ? value.operands[1].text : value.text) == "content" && IsVariable(owner) &&
           messages_.contains(owner.text);
  }

  void NoteArguments(const Expression& call) {
    const std::string_view macro = call.operands[0].text;
    const std::size_t first_keyword = FirstKeyword(call);
    for (std::size_t i = 1; i < call.operands.size(); ++i) {
      if (!IsContent(call.operands[i])) continue;
      if (i < first_keyword) {
        content_positions_.emplace(macro, i - 1);
      } else {
        content_keywords_.emplace(macro, call.keywords[i - first_keyword]);
      }
    }
  }

  bool IsGivenContent(const Statement& macro, std::string_view parameter) const {
    const std::string_view name = macro.expressions[0].text;
    for (std::size_t i = 1; i < macro.expressions.size(); i += 2) {
      if (macro.expressions[i].text != parameter) continue;
      return content_positions_.contains({name, i / 2}) ||
             content_keywords_.contains({name, parameter});
    }
    return false;
  }

  bool IsOverContent(const Loop& loop) const {
    if (IsContent(loop.source())) return true;
    if (!IsVariable(loop.source())) return false;
    for (const Statement* macro : loop.macros) {
      if (IsGivenContent(*macro, loop.source().text)) return true;
    }
    return loop.macros.empty() && loop.source().text == "content";
  }

  std::vector<const Statement*> open_macros_;
  std::vector<Loop> loops_;  // In the order of the text.
  std::vector<const Expression*> calls_;
  std::map<std::string, std::vector<std::string>> aliases_;  // By the name that they are set from.
  std::set<std::string_view> messages_;  // The variables of loops over the messages.
  // The arguments through which some call passes content, each with the name of its macro.
  std::set<std::pair<std::string_view, std::size_t>> content_positions_;
  std::set<std::pair<std::string_view, std::string_view>> content_keywords_;
};

}  // namespace

bool LoopsOverContent(const Template& program) {
  return ContentLoopFinder(program.body).FindsOne();
}

}  // namespace lockstep::jinja
