#pragma once

#include <cstdint>
#include <span>

#include "ops/cuda/kernels/mma_products.h"
#include "ops/cuda/launcher.h"
#include "ops/ops.h"

// The launches of matrix products on float tensor cores.
namespace lockstep::cuda::mma {

// No shape can fill a card with fewer weights than this, and any ends soon. So their rows alone
// choose, which lets the self-check reach every shape with little work.
inline constexpr std::int64_t kLeastFillingWeights = 1 << 15;

// These three implement their namesakes in Ops.
void Linear(const Context& context, Matrix x, std::span<const Projection> projections);
void GatedLinear(const Context& context, Matrix x, const Activation& activation,
                 const Projection& gate, const Projection& up);
void Embed(const Context& context, const Weight& table, std::span<const TokenId> tokens,
           Matrix out);

// The rest is for a mixture of experts, which divides the workspace itself.

MmaFactor FactorOf(const Weight& weight, const Vector* bias);

// Whether one launch can compute both, and their activation.
bool Fuses(const MmaWeightView& gate, const MmaWeightView& up);

// Whether a kernel can read `x` where it is, for a weight without an order of inputs.
bool IsOperand(const Context& context, Matrix x);
OperandRows OperandRowsOf(Matrix operand, int repeats = 1);
Matrix TakeOperand(const Context& context, int rows, int cols);
void MakeOperand(Launcher& launcher, const OperandArgs& args);

// `room` is from TakeOperand, and as large as `x`. It is needed unless `x` is an operand and no
// weight has an order of inputs. `gate_room` is float32, and needed unless the two weights fuse.
void Linear(const Context& context, Matrix x, std::span<const Projection> projections, Matrix room);
void GatedLinear(const Context& context, Matrix x, const Activation& activation,
                 const Projection& gate, const Projection& up, Matrix room, Matrix gate_room);

// The fastest shape for `matrices` weights of `outputs` by `inputs`, each with about `rows` rows.
// The counts may depend only on Padded ones.
const MmaKernels& KernelsFor(const Context& context, int matrices, int rows, int outputs,
                             int inputs);

// `outputs` is the most that a weight of each product has.
void Multiply(const Context& context, const MmaKernels& kernels, MmaMethod method, int panels,
              std::span<const int> outputs, MmaArgs args);

}  // namespace lockstep::cuda::mma
