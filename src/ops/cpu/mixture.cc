#include "ops/cpu/mixture.h"

#include <algorithm>
#include <cstddef>
#include <numeric>

#include "base/check.h"
#include "ops/cpu/parallel.h"
#include "ops/shapes.h"

namespace lockstep::cpu {
namespace {

constexpr std::ptrdiff_t kScratchFloats = std::ptrdiff_t{4} << 20;

Product Multiply(Matrix x, const Expert::Part& part, Matrix out) {
  return {x, {.weight = part.weight.get(), .bias = part.bias ? &*part.bias : nullptr, .out = out}};
}

}  // namespace

Mixture::Mixture(ThreadPool& pool, LinearOps& linear, const RowKernels& kernels)
    : pool_(pool), linear_(linear), kernels_(kernels), scratch_(kScratchFloats * sizeof(float)) {}

void Mixture::Run(Matrix x, const Routing& routing, const Experts& experts, Matrix out) {
  CheckMixture(x, routing, experts, out);
  Enqueue(routing, Count(experts.routed));
  const int per_row = routing.weights.cols;
  const auto visits_of = [&](int row) {
    return std::span(visits_).subspan(row * per_row, per_row);
  };

  for (int begin = 0; begin < Count(queue_); begin += Count(members_)) {
    PlanWave(x, experts, out.cols, begin);
    RunWave(x, experts, begin);
    const std::int64_t cost = std::int64_t{Count(members_)} * out.cols / (4 * x.rows) + per_row;
    ForEachItem(pool_, x.rows, cost, [&](int row, int) {
      for (const Visit& visit : visits_of(row)) {
        if (visit.position < begin || visit.position >= begin + Count(members_)) continue;
        const Member member = members_[visit.position - begin];
        kernels_.add_scaled(groups_[member.group].result.Row(member.row), visit.weight, out.cols,
                            out.Row(row));
      }
    });
  }
}

void Mixture::Enqueue(const Routing& routing, int routed) {
  const int visits_per_row = routing.weights.cols;
  visits_.clear();
  for (int row = 0; row < routing.experts.rows; ++row) {
    const float* const weights = routing.weights.Row(row);
    float least = 0;
    for (int i = 0; i < routing.top_k(); ++i) {
      const float expert = routing.experts.Row(row)[i];
      CHECK(expert >= least && expert < static_cast<float>(routed), "expert {} of {}", expert,
            routed);
      visits_.push_back({.expert = static_cast<int>(expert), .weight = weights[i]});
      least = expert + 1;
    }
    if (visits_per_row > routing.top_k()) {
      visits_.push_back({.expert = routed, .weight = weights[routing.top_k()]});
    }
  }

  // A counting sort orders the visits by expert.
  ends_.assign(routed + 1, 0);
  for (const Visit& visit : visits_) ++ends_[visit.expert];
  std::exclusive_scan(ends_.begin(), ends_.end(), ends_.begin(), 0);
  queue_.resize(visits_.size());
  for (int index = 0; index < Count(visits_); ++index) {
    Visit& visit = visits_[index];
    visit.position = ends_[visit.expert]++;
    queue_[visit.position] = index / visits_per_row;
  }
}

void Mixture::PlanWave(Matrix x, const Experts& experts, int outputs, int begin) {
  groups_.clear();
  members_.clear();
  activations_.clear();
  std::ptrdiff_t used = 0;
  const auto take = [&](int rows, int cols) {
    const Matrix taken{reinterpret_cast<float*>(scratch_.data()) + used, rows, cols,
                       RoundUp(cols, kLanes)};
    used += rows * taken.stride;
    return taken;
  };

  for (int position = begin; position < Count(queue_); position = begin + Count(members_)) {
    const auto end = std::ranges::upper_bound(ends_, position);
    const auto index = end - ends_.begin();
    const Expert& expert = index < Count(experts.routed) ? experts.routed[index] : *experts.shared;
    const int width = expert.down.weight->inputs();
    const int wide = std::max(x.cols, outputs);
    const auto room = static_cast<int>((kScratchFloats - used) /
                                       (RoundUp(wide, kLanes) + 2 * RoundUp(width, kLanes)));
    // An expert that is split between waves comes from memory twice.
    if (room < *end - position && position > begin) return;
    CHECK(room > 0, "an expert of {} by {}", width, wide);

    // Consecutive rows need no copy. So the experts of a lone row share its preparation.
    const int rows = std::min(*end - position, room);
    const bool gathered = queue_[position + rows - 1] - queue_[position] >= rows;
    const Matrix either = take(rows, wide);
    const Matrix activations = take(rows, width);
    const int local = expert.up.weight->outputs();
    activations_.push_back(activations);
    for (int row = 0; row < rows; ++row) members_.push_back({Count(groups_), row});
    groups_.push_back({.expert = &expert,
                       .x = gathered ? either.Cols(0, x.cols) : x.Rows(queue_[position], rows),
                       .gathered = gathered,
                       .gate = activations.Cols(expert.first_activation, local),
                       .up = take(rows, width).Cols(0, local),
                       .result = either.Cols(0, outputs)});
  }
}

void Mixture::RunWave(Matrix x, const Experts& experts, int begin) {
  if (std::ranges::any_of(groups_, &Group::gathered)) {
    ForEachItem(pool_, Count(members_), x.cols / 2, [&](int index, int) {
      const auto [group, row] = members_[index];
      if (!groups_[group].gathered) return;
      std::copy_n(x.Row(queue_[begin + index]), x.cols, groups_[group].x.Row(row));
    });
  }

  products_.clear();
  for (const Group& group : groups_) {
    if (experts.activation.gated()) {
      products_.push_back(Multiply(group.x, group.expert->gate, group.gate));
    }
    products_.push_back(Multiply(group.x, group.expert->up, group.up));
  }
  linear_.LinearGrouped(products_);

  ForEachItem(pool_, Count(members_), groups_.front().gate.cols, [&](int index, int) {
    const auto [group, row] = members_[index];
    float* gate = groups_[group].gate.Row(row);
    const float* up = groups_[group].up.Row(row);
    kernels_.Glu(experts.activation, gate, up, groups_[group].gate.cols, gate);
  });

  if (experts.gather) experts.gather(activations_);

  products_.clear();
  for (int i = 0; i < Count(groups_); ++i) {
    products_.push_back(Multiply(activations_[i], groups_[i].expert->down, groups_[i].result));
  }
  linear_.LinearGrouped(products_);
}

}  // namespace lockstep::cpu
