#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace lockstep::jinja {

// What a call passed for one parameter, if anything. A view of the Call.
struct Argument {
  std::string_view name;
  const Value* value = nullptr;

  const Value& Required() const;
  Value OrNone() const { return value != nullptr ? *value : Value::None(); }
  bool IsSet() const { return value != nullptr && !value->Is(Kind::kNone); }
  bool IsTrue() const { return value != nullptr && value->IsTrue(); }
  Int IntegerOr(Int fallback) const { return value != nullptr ? value->integer() : fallback; }
};

// The arguments of a filter, test, method, function or macro. The names outlive every value.
struct Call {
  struct Keyword {
    std::string_view name;
    Value value;
  };

  std::string_view callee;
  Budget& budget;
  std::vector<Value> positional;
  std::vector<Keyword> keywords;

  // Matches the arguments to parameters with these names. Throws Error if any is left over.
  template <typename... Names>
  std::array<Argument, sizeof...(Names)> Bind(Names... names) const {
    std::array<Argument, sizeof...(Names)> parameters{Argument{.name = names}...};
    Match(parameters);
    return parameters;
  }
  void Match(std::span<Argument> parameters) const;

  Value KeywordDict() const;

  // Remove the arguments that no parameter takes, and return them as a tuple or a dict.
  Value TakeExtraPositional(std::size_t parameter_count);
  Value TakeExtraKeywords(std::span<const Argument> parameters);

  // The argument of a callee that takes exactly one.
  const Value& Only(std::string_view name) const { return Bind(name)[0].Required(); }
};

// A filter, test or method. `self` is the value before the |, `is` or dot.
using Builtin = Value (*)(const Value& self, const Call& call);

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};

// Null if the table has no such name.
Builtin FindIn(std::span<const NamedBuiltin> table, std::string_view name);

}  // namespace lockstep::jinja
