#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "base/check.h"
#include "ops/cuda/launcher.h"
#include "ops/cuda/weights.h"
#include "ops/experts.h"

// How kernels find the weights of a mixture's routed experts. `Entry` is a kernel's weight and
// bias.
namespace lockstep::cuda {

inline const float* BiasDataOf(const Expert::Part& part) {
  return part.bias ? part.bias->data.get() : nullptr;
}

// One of the three matrices of every routed expert. It is empty if they lack that matrix.
template <typename Entry>
struct PartTable {
  using WeightViewType = decltype(Entry::weight);

  DeviceMemory memory;
  std::vector<Entry> on_host;
  std::set<decltype(WeightViewType::method)> methods;
  int outputs = 0;  // These two are the most that any has.
  int inputs = 0;
  bool ordered = false;  // Whether any has an order of inputs.

  PartTable(Launcher& launcher, const std::vector<Expert>& experts, Expert::Part Expert::* part) {
    if (!(experts.front().*part).weight) return;
    for (const Expert& expert : experts) {
      const auto& weight = ViewOf<WeightViewType>(*(expert.*part).weight);
      on_host.push_back({weight, BiasDataOf(expert.*part)});
      methods.insert(weight.method);
      outputs = std::max(outputs, weight.outputs);
      inputs = std::max(inputs, weight.inputs);
      ordered |= weight.input_order != nullptr;
    }
    memory = launcher.Allocate(on_host.size() * sizeof(Entry));
    launcher.Upload(std::as_bytes(std::span(on_host)), memory.get());
  }

  const Entry* factors() const { return reinterpret_cast<const Entry*>(memory.get()); }
};

template <typename Entry>
struct ExpertTable {
  ExpertTable(Launcher& launcher, const Experts& experts)
      : gate(launcher, experts.routed, &Expert::gate),
        up(launcher, experts.routed, &Expert::up),
        down(launcher, experts.routed, &Expert::down) {
    ForEachSource(experts, [&](const void* source) { sources_.push_back(source); });
    for (const Expert& expert : experts.routed) {
      // One matrix holds the activations of them all.
      CHECK(!experts.gather || (expert.down.weight->inputs() == down.inputs &&
                                expert.up.weight->outputs() == up.outputs &&
                                expert.first_activation == experts.routed[0].first_activation),
            "ranks share experts of different widths");
    }
  }

  bool Describes(const Experts& experts) const {
    std::size_t next = 0;
    bool same = true;
    ForEachSource(experts, [&](const void* source) {
      same &= next < sources_.size() && sources_[next] == source;
      ++next;
    });
    return same && next == sources_.size();
  }

  // Whether every expert has a Gate, between whose weight and Up's `relation` holds.
  template <typename Relation>
  bool AllGatesAndUps(const Relation& relation) const {
    return std::ranges::equal(gate.on_host, up.on_host, relation, &Entry::weight, &Entry::weight);
  }

  PartTable<Entry> gate;
  PartTable<Entry> up;
  PartTable<Entry> down;

 private:
  // Calls `visit` for all that a table is made from.
  template <typename Visit>
  static void ForEachSource(const Experts& experts, const Visit& visit) {
    for (const Expert& expert : experts.routed) {
      for (const Expert::Part* part : {&expert.gate, &expert.up, &expert.down}) {
        visit(part->weight.get());
        visit(BiasDataOf(*part));
      }
    }
  }

  std::vector<const void*> sources_;
};

// Returns the table of `source`. It is made once, and kept with `first`, one of its weights.
template <typename Table, typename Source>
const Table& KeptTable(Launcher& launcher, const Weight& first, const Source& source) {
  std::shared_ptr<void>& kept = static_cast<const DeviceWeight&>(first).attachment();
  if (!kept || !static_cast<const Table*>(kept.get())->Describes(source)) {
    kept = std::make_shared<Table>(launcher, source);
  }
  return *static_cast<const Table*>(kept.get());
}

// `Table` derives from an ExpertTable.
template <typename Table>
const Table& TableOf(Launcher& launcher, const Experts& experts) {
  return KeptTable<Table>(launcher, *experts.routed.front().up.weight, experts);
}

}  // namespace lockstep::cuda
