#pragma once

#include "ops/host_device.h"
#include "ops/math.h"

namespace lockstep {

// The function outer * f(inner * x) of one number.
struct Elementwise {
  enum class Kind { kIdentity, kSigmoid, kSoftplus, kTanh };

  Kind kind = Kind::kIdentity;
  float inner = 1;
  float outer = 1;
};

// The recipe of `function`, for a float or a register of them. `A` is as in math::ExpWith.
template <typename A>
LOCKSTEP_HOST_DEVICE typename A::Float EvaluateWith(const Elementwise& function,
                                                    typename A::Float x) {
  using Kind = Elementwise::Kind;
  x = x * A::Splat(function.inner);
  if (function.kind == Kind::kSigmoid) x = A::Splat(1) / (A::Splat(1) + math::ExpWith<A>(-x));
  if (function.kind == Kind::kSoftplus) x = math::SoftplusWith<A>(x);
  if (function.kind == Kind::kTanh) x = math::TanhWith<A>(x);
  return x * A::Splat(function.outer);
}

}  // namespace lockstep
