#include "text/jinja/operators.h"

#include <cmath>
#include <utility>

#include "base/error.h"
#include "text/jinja/compare.h"
#include "text/jinja/format.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace lockstep::jinja {
namespace {

// Staying well inside Int lets sums, negation and division go unchecked everywhere.
constexpr Int kIntegerBound = Int{1} << 120;

Int Bounded(Int value, bool overflowed = false) {
  if (overflowed || value >= kIntegerBound || value <= -kIntegerBound) {
    throw Error("integers of more than 120 bits are not supported");
  }
  return value;
}

Int Multiply(Int a, Int b) {
  Int product = 0;
  const bool overflowed = __builtin_mul_overflow(a, b, &product);
  return Bounded(product, overflowed);
}

Int Power(Int base, Int exponent) {
  Int result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = Multiply(result, base);
    if (exponent > 1) base = Multiply(base, base);
  }
  return result;
}

// Division rounds down, so a remainder has the sign of the divisor.
Int IntegerArithmetic(Operator op, Int a, Int b) {
  if (op == Operator::kAdd) return Bounded(a + b);
  if (op == Operator::kSubtract) return Bounded(a - b);
  if (op == Operator::kMultiply) return Multiply(a, b);
  if (op == Operator::kPower) return Power(a, b);
  if (b == 0) throw Error("division by zero");
  Int remainder = a % b;
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return op == Operator::kModulo ? remainder : (a - remainder) / b;
}

double FloatArithmetic(Operator op, double a, double b) {
  if (op == Operator::kAdd) return a + b;
  if (op == Operator::kSubtract) return a - b;
  if (op == Operator::kMultiply) return a * b;
  if (op == Operator::kPower) {
    const double power = std::pow(a, b);
    if (!std::isfinite(power)) throw Error("{} ** {} is not a finite real number", a, b);
    return power;
  }
  if (b == 0) throw Error("division by zero");
  if (op == Operator::kDivide) return a / b;
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  if (op == Operator::kModulo) return std::copysign(remainder, b);
  return std::copysign(std::round((a - remainder) / b), a / b);
}

Value Arithmetic(Operator op, const Value& a, const Value& b) {
  if (a.IsInteger() && b.IsInteger() && op != Operator::kDivide &&
      (op != Operator::kPower || b.integer() >= 0)) {
    return Value::Integer(IntegerArithmetic(op, a.integer(), b.integer()));
  }
  const double left = a.number();
  return Value::Float(FloatArithmetic(op, left, b.number()));
}

Value Add(const Value& a, const Value& b, Budget& budget) {
  if (a.Is(Kind::kString)) {
    if (!a.markup() && !b.markup()) return a.Concat(b.string(), budget);
    return Escape(a, budget).Concat(Escape(b, budget).string(), budget);
  }
  if (!a.IsListOrTuple()) {
    if (!a.IsNumber()) a.Reject("a number, a string or a list");
    return Arithmetic(Operator::kAdd, a, b);
  }
  if (b.kind() != a.kind()) b.Reject(fmt::format("a {}", a.TypeName()));
  ListBuilder sum(budget);
  sum.Extend(a.items());
  sum.Extend(b.items());
  return std::move(sum).Finish(a.kind());
}

Value Repeat(const Value& sequence, Int count, Budget& budget) {
  if (sequence.Is(Kind::kString)) {
    StringBuilder out(budget);
    out.Repeat(sequence.string(), count);
    return std::move(out).Finish().WithMarkup(sequence.markup());
  }
  if (!sequence.IsListOrTuple()) sequence.Reject("a number, a string or a list");
  ListBuilder out(budget);
  for (; count > 0 && !sequence.items().empty(); --count) out.Extend(sequence.items());
  return std::move(out).Finish(sequence.kind());
}

}  // namespace

Value Apply(Operator op, const Value& a, const Value& b, Budget& budget) {
  switch (op) {
    case Operator::kAdd:
      return Add(a, b, budget);
    case Operator::kMultiply:
      if (!a.IsNumber()) return Repeat(a, b.integer(), budget);
      return b.IsNumber() ? Arithmetic(op, a, b) : Repeat(b, a.integer(), budget);
    case Operator::kModulo:
      return a.Is(Kind::kString) ? FormatPercent(a, b, budget) : Arithmetic(op, a, b);
    case Operator::kConcat:
      return ToString(a, budget).Concat(ToString(b, budget).string(), budget).WithMarkup(false);
    case Operator::kEqual:
    case Operator::kNotEqual:
      return Value::Bool(Equal(a, b, budget) == (op == Operator::kEqual));
    case Operator::kLess:
      return Value::Bool(std::is_lt(Order(a, b, budget)));
    case Operator::kLessOrEqual:
      return Value::Bool(std::is_lteq(Order(a, b, budget)));
    case Operator::kGreater:
      return Value::Bool(std::is_gt(Order(a, b, budget)));
    case Operator::kGreaterOrEqual:
      return Value::Bool(std::is_gteq(Order(a, b, budget)));
    case Operator::kIn:
    case Operator::kNotIn:
      return Value::Bool(Contains(b, a, budget) == (op == Operator::kIn));
    default:
      return Arithmetic(op, a, b);
  }
}

Value Negate(const Value& value) {
  return value.IsInteger() ? Value::Integer(-value.integer()) : Value::Float(-value.number());
}

}  // namespace lockstep::jinja
