#include "text/jinja/predicates.h"

#include "base/error.h"
#include "text/jinja/compare.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/string_methods.h"

namespace lockstep::jinja {
namespace {

template <Kind... kKinds>
Value IsOneOf(const Value& self, const Call& call) {
  call.Bind();
  return Value::Bool((self.Is(kKinds) || ...));
}

Value IsDefined(const Value& self, const Call& call) {
  call.Bind();
  return Value::Bool(!self.Is(Kind::kUndefined));
}

// Whatever has a length and can be indexed.
constexpr Builtin kIsSequence =
    IsOneOf<Kind::kUndefined, Kind::kString, Kind::kList, Kind::kTuple, Kind::kRange, Kind::kDict>;

Value IsIterable(const Value& self, const Call& call) {
  return Value::Bool(kIsSequence(self, call).IsTrue() || self.HasItems() || self.Is(Kind::kLoop));
}

template <bool kValue>
Value IsBool(const Value& self, const Call& call) {
  call.Bind();
  return Value::Bool(self.Is(Kind::kBool) && self.IsTrue() == kValue);
}

template <Operator kOperator>
Value Compare(const Value& self, const Call& call) {
  return Apply(kOperator, self, call.Only("other"), call.budget);
}

Value IsSameAs(const Value& self, const Call& call) {
  const Value& other = call.Only("other");
  if (self.kind() != other.kind()) return Value::Bool(false);
  if (!self.Is(Kind::kNone) && !self.Is(Kind::kBool)) {
    throw Error("'sameas' is supported only for none, true and false");
  }
  return Value::Bool(Equal(self, other, call.budget));
}

Value Leaves(const Value& self, const Value& divisor, int remainder, Budget& budget) {
  return Value::Bool(
      Equal(Apply(Operator::kModulo, self, divisor, budget), Value::Integer(remainder), budget));
}

template <int kRemainder>
Value HasParity(const Value& self, const Call& call) {
  call.Bind();
  return Leaves(self, Value::Integer(2), kRemainder, call.budget);
}

Value IsDivisibleBy(const Value& self, const Call& call) {
  return Leaves(self, call.Only("num"), 0, call.budget);
}

template <bool kUpper>
Value HasCase(const Value& self, const Call& call) {
  return FindIn(StringMethods(), kUpper ? "isupper" : "islower")(ToString(self, call.budget), call);
}

constexpr NamedBuiltin kTests[] = {
    {"defined", IsDefined},
    {"undefined", IsOneOf<Kind::kUndefined>},
    {"none", IsOneOf<Kind::kNone>},
    {"boolean", IsOneOf<Kind::kBool>},
    {"integer", IsOneOf<Kind::kInt>},
    {"float", IsOneOf<Kind::kFloat>},
    {"number", IsOneOf<Kind::kBool, Kind::kInt, Kind::kFloat>},
    {"string", IsOneOf<Kind::kString>},
    {"mapping", IsOneOf<Kind::kDict>},
    {"callable",
     IsOneOf<Kind::kUndefined, Kind::kLoop, Kind::kMacro, Kind::kMethod, Kind::kFunction>},
    {"sequence", kIsSequence},
    {"iterable", IsIterable},
    {"true", IsBool<true>},
    {"false", IsBool<false>},
    {"sameas", IsSameAs},
    {"even", HasParity<0>},
    {"odd", HasParity<1>},
    {"divisibleby", IsDivisibleBy},
    {"lower", HasCase<false>},
    {"upper", HasCase<true>},
    {"in", Compare<Operator::kIn>},
    {"==", Compare<Operator::kEqual>},
    {"eq", Compare<Operator::kEqual>},
    {"equalto", Compare<Operator::kEqual>},
    {"!=", Compare<Operator::kNotEqual>},
    {"ne", Compare<Operator::kNotEqual>},
    {"<", Compare<Operator::kLess>},
    {"lt", Compare<Operator::kLess>},
    {"lessthan", Compare<Operator::kLess>},
    {"<=", Compare<Operator::kLessOrEqual>},
    {"le", Compare<Operator::kLessOrEqual>},
    {">", Compare<Operator::kGreater>},
    {"gt", Compare<Operator::kGreater>},
    {"greaterthan", Compare<Operator::kGreater>},
    {">=", Compare<Operator::kGreaterOrEqual>},
    {"ge", Compare<Operator::kGreaterOrEqual>},
};

}  // namespace

Builtin FindTest(std::string_view name) { return FindIn(kTests, name); }

}  // namespace lockstep::jinja
