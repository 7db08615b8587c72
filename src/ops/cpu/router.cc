#include "ops/cpu/router.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "ops/cpu/parallel.h"
#include "ops/math.h"
#include "ops/shapes.h"

namespace lockstep::cpu {
namespace {

// Writes the indices of the largest logits to `chosen` in ascending order, and returns the largest
// logit, or a NaN if there is one. `best` is room for as many floats.
float ChooseExperts(std::span<const float> logits, std::span<float> chosen, float* best) {
  // This is an insertion sort that keeps the best, which no NaN can lead out of bounds.
  const int top_k = Count(chosen);
  const float* nan = nullptr;
  for (int expert = 0; expert < Count(logits); ++expert) {
    const float logit = logits[expert];
    if (std::isnan(logit)) nan = &logits[expert];
    int rank = std::min(expert, top_k);
    for (; rank > 0 && logit > best[rank - 1]; --rank) {
      if (rank == top_k) continue;
      best[rank] = best[rank - 1];
      chosen[rank] = chosen[rank - 1];
    }
    if (rank == top_k) continue;
    best[rank] = logit;
    chosen[rank] = static_cast<float>(expert);
  }
  std::ranges::sort(chosen);
  return nan != nullptr ? *nan : best[0];
}

}  // namespace

void Route(ThreadPool& pool, const SamplingKernels& kernels, Matrix logits, const RouterSpec& spec,
           const Routing& out) {
  CheckRouter(logits, spec, out);
  const int routed = logits.cols - (spec.shared ? 1 : 0);
  ForEachItem(pool, logits.rows, 8 * routed, [&](int row, int) {
    const float* const z = logits.Row(row);
    const std::span chosen(out.experts.Row(row), spec.top_k);
    float* const weights = out.weights.Row(row);
    const float max = ChooseExperts(std::span(z, routed), chosen, weights);

    float sum = 0;
    for (int i = 0; i < spec.top_k; ++i) {
      weights[i] = math::Exp(z[static_cast<int>(chosen[i])] - max);
      sum += weights[i];
    }
    if (!spec.normalize) sum = static_cast<float>(kernels.sum_exp(z, routed, max));
    for (int i = 0; i < spec.top_k; ++i) weights[i] /= sum;
    if (spec.shared) weights[spec.top_k] = math::Sigmoid(z[routed]);
  });
}

}  // namespace lockstep::cpu
