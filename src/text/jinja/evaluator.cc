#include "text/jinja/evaluator.h"

#include <memory>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/globals.h"
#include "text/jinja/loop.h"
#include "text/jinja/methods.h"
#include "text/jinja/print.h"
#include "text/jinja/scope.h"

namespace lockstep::jinja {
namespace {

// Blocks and expressions under way, those of all callers included.
constexpr int kMaxDepth = 1000;

struct Macro {
  const Statement* definition;
  std::weak_ptr<const Scope> scope;
  Lease lease;
};

enum class Flow { kNext, kBreak, kContinue };

class Evaluator {
 public:
  Evaluator(const Template& program, const Dict& variables, Budget& budget, int& line)
      : budget_(budget), line_(line) {
    for (const std::string& name : program.names) {
      const Value* given = variables.Find(Value::Borrow(name));
      inputs_.push_back(given != nullptr ? *given : Globals::Find(name));
    }
  }

  Flow Run(const Block& block, Scope& scope, StringBuilder& out) {
    const Nesting nesting(depth_, kMaxDepth);
    budget_.Spend(1);
    for (const Statement& statement : block) {
      if (const Flow flow = Run(statement, scope, out); flow != Flow::kNext) return flow;
    }
    return Flow::kNext;
  }

 private:
  Flow Run(const Statement& statement, Scope& scope, StringBuilder& out) {
    using enum Statement::Type;
    const std::vector<Expression>& expressions = statement.expressions;
    switch (statement.type) {
      case kOutput:
        Print(Evaluate(expressions[0], scope), out);
        break;
      case kIf: {
        std::size_t i = 0;
        while (i < expressions.size() && !Evaluate(expressions[i], scope).IsTrue()) ++i;
        return Run(statement.blocks[i], scope, out);
      }
      case kFor:
        return RunFor(statement, scope, out);
      case kSet:
        Assign(expressions[0], Evaluate(expressions[1], scope), scope);
        break;
      case kSetBlock:
      case kFilterBlock:
        return RunCapture(statement, scope, out);
      case kWith:
        return RunWith(statement, scope, out);
      case kMacro:
        DefineMacro(statement, scope);
        break;
      case kBreak:
        return Flow::kBreak;
      case kContinue:
        return Flow::kContinue;
    }
    return Flow::kNext;
  }

  Flow RunFor(const Statement& statement, const Scope& scope, StringBuilder& out) {
    const Expression& target = statement.expressions[0];
    const Value list = Iterate(Evaluate(statement.expressions[1], scope), budget_);
    Loop::Condition condition;
    if (statement.expressions.size() > 2) {
      condition = [&](const Value& item) {
        Scope inner(&scope, budget_);
        Assign(target, item, inner);
        return Evaluate(statement.expressions[2], inner).IsTrue();
      };
    }
    const auto loop = std::make_shared<Loop>(list, std::move(condition), budget_);
    const Value loop_value = Value::Object(Kind::kLoop, loop, list.depth());

    bool completed_a_pass = false;  // Jinja does not count one that break or continue cut short.
    while (const Value* item = loop->Next()) {
      Scope inner(&scope, budget_);
      inner.Set(kLoopSymbol, loop_value);
      Assign(target, *item, inner);
      const Flow flow = Run(statement.blocks[0], inner, out);
      if (flow == Flow::kBreak) break;
      if (flow == Flow::kNext) completed_a_pass = true;
    }
    loop->Close();
    if (completed_a_pass) return Flow::kNext;
    Scope inner(&scope, budget_);
    return Run(statement.blocks[1], inner, out);
  }

  Flow RunCapture(const Statement& statement, Scope& scope, StringBuilder& out) {
    Scope inner(&scope, budget_);
    StringBuilder text(budget_);
    const Flow flow = Run(statement.blocks[0], inner, text);
    if (flow != Flow::kNext) return flow;
    capture_ = std::move(text).Finish();  // The first thing that the expression reads.
    const Value value = Evaluate(statement.expressions.back(), inner);
    if (statement.type == Statement::Type::kSetBlock) {
      Assign(statement.expressions[0], value, scope);
    } else {
      out.Append(value.string());
    }
    return Flow::kNext;
  }

  Flow RunWith(const Statement& statement, const Scope& scope, StringBuilder& out) {
    Scope inner(&scope, budget_);
    for (std::size_t i = 0; i < statement.expressions.size(); i += 2) {
      Assign(statement.expressions[i], Evaluate(statement.expressions[i + 1], scope), inner);
    }
    return Run(statement.blocks[0], inner, out);
  }

  void Assign(const Expression& target, const Value& value, Scope& scope) {
    budget_.Spend(1);
    if (target.type == Expression::Type::kVariable) {
      scope.Set(target.symbol, value);
    } else if (target.type == Expression::Type::kAttribute) {
      SetAttribute(Evaluate(target.operands[0], scope), Value::Borrow(target.text), value);
    } else {
      const Value list = Unpack(value, target.operands.size(), budget_);
      for (std::size_t i = 0; i < target.operands.size(); ++i) {
        Assign(target.operands[i], list.items()[i], scope);
      }
    }
  }

  void DefineMacro(const Statement& definition, Scope& scope) {
    auto macro = std::make_shared<Macro>(Macro{&definition, scope.Watch(), Lease(budget_)});
    macro->lease.Grow(sizeof(Macro));
    Assign(definition.expressions[0], Value::Object(Kind::kMacro, std::move(macro), 0), scope);
  }

  Value CallMacro(const Macro& macro, Call call) {
    const std::shared_ptr<const Scope> outer = macro.scope.lock();
    if (outer == nullptr) throw Error("calling a macro outside its block is not supported");
    Scope scope(outer.get(), budget_);
    BindParameters(*macro.definition, call, scope);
    StringBuilder out(budget_);
    Run(macro.definition->blocks[0], scope, out);
    return std::move(out).Finish();
  }

  void BindParameters(const Statement& macro, Call& call, Scope& scope) {
    const std::span<const Expression> declared = std::span(macro.expressions).subspan(1);
    std::vector<Argument> arguments;
    for (std::size_t i = 0; i < declared.size(); i += 2) arguments.push_back({declared[i].text});
    if (macro.takes_varargs) scope.Set(kVarargsSymbol, call.TakeExtraPositional(arguments.size()));
    if (macro.takes_kwargs) scope.Set(kKwargsSymbol, call.TakeExtraKeywords(arguments));
    call.Match(arguments);
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      Assign(declared[2 * i], arguments[i].value != nullptr ? *arguments[i].value : Value(), scope);
    }
    // A default may read the other parameters.
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].value != nullptr) continue;
      const Value fallback = Evaluate(declared[2 * i + 1], scope);
      scope.Set(declared[2 * i].symbol,
                fallback.Is(Kind::kUndefined) ? Value::Undefined(arguments[i].name) : fallback);
    }
  }

  Value Evaluate(const Expression& expression, const Scope& scope) {
    using enum Expression::Type;
    const Nesting nesting(depth_, kMaxDepth);
    budget_.Spend(1);
    if (expression.line != 0) line_ = expression.line;
    const std::vector<Expression>& operands = expression.operands;
    switch (expression.type) {
      case kConstant:
        return expression.constant;
      case kString:
        return Value::Borrow(expression.text);
      case kVariable: {
        const Value* value = scope.Find(expression.symbol);
        return value != nullptr ? *value : inputs_[static_cast<std::size_t>(expression.symbol)];
      }
      case kCapture:
        return std::move(capture_);
      case kList:
      case kTuple:
        return EvaluateSequence(expression, scope);
      case kDict:
        return EvaluateDict(expression, scope);
      case kCall:
      case kBuiltin:
        return EvaluateCall(expression, scope);
      case kComparison:
        return EvaluateComparison(expression, scope);
      case kConditional:
        return Evaluate(operands[Evaluate(operands[1], scope).IsTrue() ? 0 : 2], scope);
      default:
        return Operate(expression, Evaluate(operands[0], scope), scope);
    }
  }

  // The expressions that start by evaluating their first operand.
  Value Operate(const Expression& expression, const Value& first, const Scope& scope) {
    using enum Expression::Type;
    const auto operand = [&](std::size_t i) { return Evaluate(expression.operands[i], scope); };
    switch (expression.type) {
      case kAttribute:
        return GetAttribute(first, Value::Borrow(expression.text), budget_);
      case kItem:
        return GetItem(first, operand(1), budget_);
      case kSlice: {
        const Value start = operand(1);
        const Value stop = operand(2);
        return Slice(first, start, stop, operand(3), budget_);
      }
      case kNot:
        return Value::Bool(!first.IsTrue());
      case kNegate:
        return Negate(first);
      case kAnd:
        return first.IsTrue() ? operand(1) : first;
      case kOr:
        return first.IsTrue() ? first : operand(1);
      default:
        return Apply(expression.operators[0], first, operand(1), budget_);
    }
  }

  Value EvaluateSequence(const Expression& expression, const Scope& scope) {
    ListBuilder items(budget_);
    for (const Expression& item : expression.operands) items.Add(Evaluate(item, scope));
    return std::move(items).Finish(expression.type == Expression::Type::kList ? Kind::kList
                                                                              : Kind::kTuple);
  }

  Value EvaluateDict(const Expression& expression, const Scope& scope) {
    Dict dict(budget_);
    for (std::size_t i = 0; i < expression.operands.size(); i += 2) {
      const Value key = Evaluate(expression.operands[i], scope);
      dict.Set(key, Evaluate(expression.operands[i + 1], scope));
    }
    return std::move(dict).Finish();
  }

  Value EvaluateComparison(const Expression& expression, const Scope& scope) {
    Value left = Evaluate(expression.operands[0], scope);
    for (std::size_t i = 0; i < expression.operators.size(); ++i) {
      Value right = Evaluate(expression.operands[i + 1], scope);
      if (!Apply(expression.operators[i], left, right, budget_).IsTrue()) return Value::Bool(false);
      left = std::move(right);
    }
    return Value::Bool(true);
  }

  Value EvaluateCall(const Expression& expression, const Scope& scope) {
    const bool builtin = expression.type == Expression::Type::kBuiltin;
    const Value first = Evaluate(expression.operands[0], scope);
    Call call{.callee = builtin ? expression.text : expression.operands[0].text, .budget = budget_};
    std::size_t next = 1;
    while (next + expression.keywords.size() < expression.operands.size()) {
      call.positional.push_back(Evaluate(expression.operands[next++], scope));
    }
    for (const std::string& name : expression.keywords) {
      AddKeyword(name, Evaluate(expression.operands[next++], scope), call);
    }
    line_ = expression.line;
    if (builtin) return expression.RequireBuiltin()(first, call);
    if (first.Is(Kind::kMacro)) return CallMacro(first.object<Macro>(), std::move(call));
    if (first.Is(Kind::kMethod)) return CallMethod(first, call);
    if (!first.Is(Kind::kFunction)) first.Reject("something to call");
    return globals_.Invoke(first, call);
  }

  void AddKeyword(std::string_view name, Value value, Call& call) {
    if (name == "*") {
      const Value list = Iterate(value, budget_);
      budget_.Spend(list.items().size());
      call.positional.insert(call.positional.end(), list.items().begin(), list.items().end());
    } else if (name == "**") {
      if (!value.Is(Kind::kDict)) value.Reject("a dict after **");
      for (const auto& [key, item] : value.object<Dict>().entries()) {
        budget_.Spend(1);
        if (!key.IsBorrowed()) spread_keys_.Add(key);
        call.keywords.push_back({key.string(), item});
      }
    } else {
      call.keywords.push_back({name, std::move(value)});
    }
  }

  Budget& budget_;
  int& line_;
  // Values borrow the names of keywords, so those that came from a dict must live as long.
  ListBuilder spread_keys_{budget_};
  Globals globals_;
  std::vector<Value> inputs_;  // By symbol: what a variable is until the template sets it.
  Value capture_;
  int depth_ = 0;
};

}  // namespace

PromptText Render(const Template& program, const Dict& variables, Budget& budget, int& line) {
  Evaluator evaluator(program, variables, budget, line);
  Scope scope(nullptr, budget);
  StringBuilder out(budget);
  evaluator.Run(program.body, scope, out);
  const Value result = std::move(out).Finish();
  return {.text = std::string(result.string()),
          .quotations = budget.authorship().Find(result.string())};
}

}  // namespace lockstep::jinja
