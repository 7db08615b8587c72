#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "text/jinja/syntax.h"
#include "text/jinja/value.h"

namespace lockstep::jinja {

// The variables set by the template itself, a loop's iteration, one call of a macro or one block.
// Setting a variable hides that of an outer scope and never changes it.
class Scope {
 public:
  // `parent` is the scope around this one in the template's text, or null.
  Scope(const Scope* parent, Budget& budget) : parent_(parent), lease_(budget) {
    budget.Spend(kStepsToEnter);
  }

  void Set(Symbol symbol, Value value) {
    lease_.budget().Spend(variables_.size() / kVariablesPerStep);
    for (auto& [name, old] : variables_) {
      if (name != symbol) continue;
      old = std::move(value);
      return;
    }
    lease_.Grow(2 * sizeof(variables_[0]));
    variables_.emplace_back(symbol, std::move(value));
  }

  // Null if neither this scope nor one around it has set the variable.
  const Value* Find(Symbol symbol) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->parent_) {
      lease_.budget().Spend(scope->variables_.size() / kVariablesPerStep);
      for (const auto& [name, value] : scope->variables_) {
        if (name == symbol) return &value;
      }
    }
    return nullptr;
  }

  // A pointer that expires with this scope, for the macros defined in it.
  std::weak_ptr<const Scope> Watch() {
    if (self_ == nullptr) self_ = std::make_shared<const Scope*>(this);
    return std::shared_ptr<const Scope>(self_, this);
  }

 private:
  static constexpr std::size_t kStepsToEnter = 6;  // Entering a scope allocates memory.
  static constexpr std::size_t kVariablesPerStep = 16;

  const Scope* parent_;
  Lease lease_;
  std::vector<std::pair<Symbol, Value>> variables_;
  std::shared_ptr<const void> self_;
};

}  // namespace lockstep::jinja
