#pragma once

namespace lockstep {

// How a gated linear unit combines its gate g with its other input u.
struct Activation {
  enum class Kind {
    kSwiGlu,  // g sigmoid(g) u
    kGeGlu,   // GELU(g) u, with GELU in its tanh approximation.
    // gpt-oss's g sigmoid(alpha g) (u + 1), after g is capped at `limit` and u within +-`limit`.
    kClampedSwiGlu,
    kSquaredRelu,  // max(u, 0)^2. A unit of this kind has no gate, and ignores what it is given.
  };

  Kind kind = Kind::kSwiGlu;
  float alpha = 1;  // Only kClampedSwiGlu reads these two.
  float limit = 0;

  constexpr bool gated() const { return kind != Kind::kSquaredRelu; }
};

inline constexpr Activation kSwiGlu{Activation::Kind::kSwiGlu};
inline constexpr Activation kGeGlu{Activation::Kind::kGeGlu};
inline constexpr Activation kSquaredRelu{Activation::Kind::kSquaredRelu};

constexpr Activation ClampedSwiGlu(float alpha, float limit) {
  return {Activation::Kind::kClampedSwiGlu, alpha, limit};
}

}  // namespace lockstep
