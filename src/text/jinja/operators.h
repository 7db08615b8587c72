#pragma once

#include "text/jinja/value.h"

namespace lockstep::jinja {

enum class Operator {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcat,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

// `a op b` as in Python. Throws Error where Python raises, and if an integer overflows.
Value Apply(Operator op, const Value& a, const Value& b, Budget& budget);

Value Negate(const Value& value);

}  // namespace lockstep::jinja
