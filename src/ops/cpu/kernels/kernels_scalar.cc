#include "ops/cpu/kernels/recipes.h"
#include "ops/dtype.h"
#include "ops/math.h"

namespace lockstep::cpu {
namespace {

// A register of one lane, which defines the bits. The other units do the same in each lane.
struct Scalar : math::ScalarArithmetic {
  using Halves = std::uint16_t;
  // How many vectors of kLanes sums a kernel should keep in registers. Changes only its speed.
  static constexpr int kAccumulators = 1;

  static Float Load(const float* from) { return *from; }
  static void Store(Float x, float* to) { *to = x; }

  // One bit for each lane.
  static unsigned AtLeast(Float a, Float b) { return a >= b ? 1 : 0; }

  // Both for values from 0 to 2^31 - 1.
  static Float ToFloat(Bits x) { return static_cast<float>(x); }
  static Bits Truncate(Float x) { return static_cast<Bits>(x); }

  static Bits MultiplyHigh(Bits a, std::uint32_t b) { return std::uint64_t{a} * b >> 32; }

  static Halves LoadBytes(const std::byte* from) { return static_cast<Halves>(*from); }
  static Float FromBFloat16(Halves x) { return BFloat16ToFloat(x); }
  static Float FromFloat16(Halves x) { return Float16ToFloat(x); }
};

}  // namespace

constinit const VectorKernels kScalarVectorKernels = CompileRecipes<Scalar>();

}  // namespace lockstep::cpu
