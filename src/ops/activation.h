#pragma once

namespace lockstep {

// How a gated linear unit combines its gate g with its other input u.
struct Activation {
  enum class Kind {
    kSwiGlu,  // g sigmoid(g) u
    kGeGlu,   // GELU(g) u, with GELU in its tanh approximation.
    // gpt-oss's g sigmoid(alpha g) (u + 1), after g is capped at `limit` and u within +-`limit`.
    kClampedSwiGlu,
  };

  Kind kind = Kind::kSwiGlu;
  float alpha = 1;  // Only kClampedSwiGlu reads these two.
  float limit = 0;
};

inline constexpr Activation kSwiGlu{Activation::Kind::kSwiGlu};
inline constexpr Activation kGeGlu{Activation::Kind::kGeGlu};

constexpr Activation ClampedSwiGlu(float alpha, float limit) {
  return {Activation::Kind::kClampedSwiGlu, alpha, limit};
}

}  // namespace lockstep
