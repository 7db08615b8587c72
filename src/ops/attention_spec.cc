#include "ops/attention_spec.h"

#include "ops/ops.h"

namespace lockstep {

void TransformHeads(Ops& ops, const HeadTransform& transform, int head_dim, Matrix x) {
  if (transform.gain != nullptr) ops.RmsNorm(x, *transform.gain, transform.epsilon, x);
  if (transform.angles) ops.Rotate(*transform.angles, head_dim, x);
  if (transform.factors != nullptr) ops.Scale(*transform.factors, x);
}

void TransformResult(Ops& ops, const AttentionSpec& spec, Matrix result) {
  if (spec.result_factors != nullptr) ops.Scale(*spec.result_factors, result);
  if (spec.gate) ops.SigmoidGate(*spec.gate, result, result);
}

}  // namespace lockstep
