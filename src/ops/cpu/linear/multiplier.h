#pragma once

#include <memory>
#include <span>

#include "base/thread_pool.h"
#include "ops/cpu/linear/kernels.h"
#include "ops/cpu/linear/linear.h"

namespace lockstep::cpu {

// Computes products whose shapes have been checked. Allocates only when a call needs more scratch
// memory than any before it.
class Multiplier {
 public:
  virtual ~Multiplier() = default;
  virtual void Multiply(std::span<const Product> products) = 0;
};

// If `narrow`, activations are rounded to suit each weight's format.

// One output at a time, by the recipes.
std::unique_ptr<Multiplier> CreateScalarMultiplier(ThreadPool& pool, bool narrow);

// A tile and several rows at a time, with the same bits.
std::unique_ptr<Multiplier> CreateVectorMultiplier(ThreadPool& pool, const Kernels& kernels,
                                                   bool narrow);

}  // namespace lockstep::cpu
