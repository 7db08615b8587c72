#include "text/jinja/call.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/jinja/dict.h"

namespace lockstep::jinja {

const Value& Argument::Required() const {
  if (value == nullptr) throw Error("the argument '{}' is missing", name);
  return *value;
}

void Call::Match(std::span<Argument> parameters) const {
  if (positional.size() > parameters.size()) {
    throw Error("'{}' takes at most {} arguments, but got {}", Excerpt(callee), parameters.size(),
                positional.size());
  }
  for (std::size_t i = 0; i < positional.size(); ++i) parameters[i].value = &positional[i];
  for (const Keyword& keyword : keywords) {
    budget.Spend(parameters.size());
    const auto found = std::find_if(parameters.begin(), parameters.end(),
                                    [&](const Argument& p) { return p.name == keyword.name; });
    if (found == parameters.end() || found->value != nullptr) {
      throw Error("'{}' got an unknown or repeated argument '{}'", Excerpt(callee),
                  Excerpt(keyword.name));
    }
    found->value = &keyword.value;
  }
}

Value Call::KeywordDict() const {
  Dict dict(budget);
  for (const auto& [name, value] : keywords) dict.Set(Value::Borrow(name), value);
  return std::move(dict).Finish();
}

Value Call::TakeExtraPositional(std::size_t parameter_count) {
  const std::size_t kept = std::min(parameter_count, positional.size());
  ListBuilder extra(budget);
  extra.Extend(std::span(positional).subspan(kept));
  positional.resize(kept);
  return std::move(extra).Finish(Kind::kTuple);
}

Value Call::TakeExtraKeywords(std::span<const Argument> parameters) {
  budget.Spend(keywords.size() * parameters.size());
  Dict extra(budget);
  std::erase_if(keywords, [&](const Keyword& keyword) {
    for (const Argument& parameter : parameters) {
      if (parameter.name == keyword.name) return false;
    }
    extra.Set(Value::Borrow(keyword.name), keyword.value);
    return true;
  });
  return std::move(extra).Finish();
}

Builtin FindIn(std::span<const NamedBuiltin> table, std::string_view name) {
  for (const NamedBuiltin& entry : table) {
    if (entry.name == name) return entry.function;
  }
  return nullptr;
}

}  // namespace lockstep::jinja
