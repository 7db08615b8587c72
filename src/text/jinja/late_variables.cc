#include "text/jinja/late_variables.h"

#include <cstddef>
#include <iterator>
#include <span>
#include <vector>

namespace lockstep::jinja {
namespace {

class Hider {
 public:
  explicit Hider(const Template& program) : mentioned_(program.names.size()) {}

  // `declared` is what the scope mentions before its body: loop variables or parameters.
  void VisitScope(Block& body, std::span<const Expression> declared) {
    Frame frame;
    for (const Expression& expression : declared) Mention(expression, frame);
    Scan(body, false, frame);
    for (const Inner& inner : frame.inner) VisitScope(*inner.body, inner.declared);
    for (const std::size_t index : frame.own) mentioned_[index] = false;
    body.insert(body.begin(), std::make_move_iterator(frame.prologue.begin()),
                std::make_move_iterator(frame.prologue.end()));
  }

 private:
  struct Inner {
    Block* body;
    std::span<const Expression> declared;
  };

  struct Frame {
    std::vector<std::size_t> own;  // The symbols that no scope around it mentions.
    std::vector<Inner> inner;
    Block prologue;
  };

  void Mention(const Expression& expression, Frame& frame) {
    const auto index = static_cast<std::size_t>(expression.symbol);
    if (expression.type == Expression::Type::kVariable && !mentioned_[index]) {
      mentioned_[index] = true;
      frame.own.push_back(index);
    }
    for (const Expression& operand : expression.operands) Mention(operand, frame);
  }

  void Store(const Expression& target, bool conditional, Frame& frame) {
    if (target.type == Expression::Type::kTuple) {
      for (const Expression& part : target.operands) Store(part, conditional, frame);
      return;
    }
    // Only an inner scope that comes earlier could read the name before it is set.
    if (target.type == Expression::Type::kVariable && !conditional && !frame.inner.empty() &&
        !mentioned_[static_cast<std::size_t>(target.symbol)]) {
      frame.prologue.push_back({.type = Statement::Type::kSet, .expressions = {target, {}}});
    }
    Mention(target, frame);
  }

  void Scan(Block& block, bool conditional, Frame& frame) {
    using enum Statement::Type;
    for (Statement& statement : block) {
      const std::span<const Expression> parts = statement.expressions;
      switch (statement.type) {
        case kIf:
          for (const Expression& condition : parts) Mention(condition, frame);
          for (Block& branch : statement.blocks) Scan(branch, true, frame);
          break;
        case kFor:
          Mention(parts[1], frame);
          frame.inner.push_back({&statement.blocks[0], parts.first(1)});
          frame.inner.push_back({&statement.blocks[1], {}});
          break;
        case kSet:
          Mention(parts[1], frame);
          Store(parts[0], conditional, frame);
          break;
        case kSetBlock:
          frame.inner.push_back({&statement.blocks[0], {}});
          Store(parts[0], conditional, frame);
          break;
        case kMacro:
          Store(parts[0], conditional, frame);
          frame.inner.push_back({&statement.blocks[0], parts.subspan(1)});
          break;
        case kWith:
          for (std::size_t i = 1; i < parts.size(); i += 2) Mention(parts[i], frame);
          frame.inner.push_back({&statement.blocks[0], parts});
          break;
        default:
          for (const Expression& part : parts) Mention(part, frame);
          for (Block& body : statement.blocks) frame.inner.push_back({&body, {}});
      }
    }
  }

  std::vector<bool> mentioned_;  // By symbol: in the scope being visited or one around it.
};

}  // namespace

void HideLateVariables(Template& program) { Hider(program).VisitScope(program.body, {}); }

}  // namespace lockstep::jinja
