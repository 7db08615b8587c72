#include "ops/cpu/router.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "ops/cpu/parallel.h"
#include "ops/math.h"
#include "ops/ranking.h"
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

// This and the next write a row's experts and their scores, and return what divides the scores.
float ChooseBySoftmax(const SamplingKernels& kernels, std::span<const float> logits,
                      const RouterSpec& spec, std::span<float> chosen, float* weights) {
  const float max = ChooseExperts(logits, chosen, weights);
  float sum = 0;
  for (int i = 0; i < spec.top_k; ++i) {
    weights[i] = math::Exp(logits[static_cast<int>(chosen[i])] - max);
    sum += weights[i];
  }
  if (spec.normalize) return sum;
  return static_cast<float>(kernels.sum_exp(logits.data(), Count(logits), max));
}

// Lowers the keys outside the best groups below all others.
void KeepBestGroups(const RouterSpec& spec, std::span<float> keys) {
  const int size = Count(keys) / spec.groups;
  std::array<float, RouterSpec::kMaxExperts / 2> group_keys;
  for (int group = 0; group < spec.groups; ++group) {
    group_keys[group] = recipe::GroupKey(&keys[group * size], size);
  }
  for (int group = 0; group < spec.groups; ++group) {
    if (recipe::RankAmong(group_keys.data(), spec.groups, group) < spec.top_groups) continue;
    std::ranges::fill(keys.subspan(group * size, size), -math::kInfinity);
  }
}

float ChooseBySigmoid(const RowKernels& kernels, std::span<const float> logits,
                      const RouterSpec& spec, std::span<float> chosen, float* weights) {
  std::array<float, RouterSpec::kMaxExperts> room;
  const std::span keys = std::span(room).first(logits.size());
  std::ranges::fill(keys, 1.0F);
  kernels.sigmoid_gate(logits.data(), keys.data(), Count(keys), keys.data());
  if (spec.choice_bias != nullptr) {
    kernels.add_scaled(spec.choice_bias->data.get(), 1, Count(keys), keys.data());
  }
  bool nan = false;
  for (float& key : keys) {
    nan |= std::isnan(key);
    key = recipe::RankingKey(key);
  }
  if (spec.top_groups < spec.groups) KeepBestGroups(spec, keys);
  ChooseExperts(keys, chosen, weights);

  float sum = 0;
  for (int i = 0; i < spec.top_k; ++i) {
    weights[i] = math::Sigmoid(logits[static_cast<int>(chosen[i])]);
    sum += weights[i];
  }
  if (nan) return std::nanf("");
  return spec.normalize ? sum + spec.epsilon : 1;
}

}  // namespace

void Route(ThreadPool& pool, const RowKernels& rows, const SamplingKernels& sampling, Matrix logits,
           const RouterSpec& spec, const Routing& out) {
  CheckRouter(logits, spec, out);
  const int routed = logits.cols - spec.shared_logits();
  ForEachItem(pool, logits.rows, 8 * routed, [&](int row, int) {
    const std::span<const float> z(logits.Row(row), routed);
    const std::span chosen(out.experts.Row(row), spec.top_k);
    float* const weights = out.weights.Row(row);
    const float divisor = spec.scoring == RouterSpec::Scoring::kSigmoid
                              ? ChooseBySigmoid(rows, z, spec, chosen, weights)
                              : ChooseBySoftmax(sampling, z, spec, chosen, weights);
    for (int i = 0; i < spec.top_k; ++i) {
      weights[i] = weights[i] / divisor * spec.scale;
      if (spec.expert_scales == nullptr) continue;
      weights[i] *= spec.expert_scales->data.get()[static_cast<int>(chosen[i])];
    }
    if (spec.shared == SharedWeight::kNone) return;
    weights[spec.top_k] =
        spec.shared == SharedWeight::kGated ? math::Sigmoid(logits.Row(row)[routed]) : 1;
  });
}

}  // namespace lockstep::cpu
