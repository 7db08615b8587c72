#include "executor/drafting/final_states.h"

#include <algorithm>

#include "models/scratch.h"

namespace lockstep {
namespace {

// A request drafts in the step after its last, and a step that samples more rows than this is too
// full for drafts to pay.
constexpr int kFinalStateRows = 2048;

}  // namespace

FinalStates::FinalStates(Ops& ops, int width)
    : ops_(ops),
      buffer_(ops.Allocate(kFinalStateRows * Scratch::Width(width))),
      ring_{buffer_.get(), kFinalStateRows, width, Scratch::Width(width)},
      key_of_row_(kFinalStateRows) {}

std::int64_t FinalStates::Bytes(int width) {
  return kFinalStateRows * Scratch::Width(width) * SizeOf(DType::kFloat32);
}

void FinalStates::Record(std::span<const BatchEntry> entries, Matrix states) {
  std::vector<int> rows;
  std::vector<Key> keys;
  int first_row = 0;
  for (const BatchEntry& entry : entries) {
    // What the request had from here on belonged to rejected drafts.
    auto stale = row_of_key_.lower_bound({entry.request, entry.start});
    while (stale != row_of_key_.end() && stale->first.first == entry.request) {
      key_of_row_[stale->second].reset();
      stale = row_of_key_.erase(stale);
    }
    // Earlier samples only score a prompt, and no draft starts from them.
    const int samples = Count(entry.samples);
    for (int i = std::max(samples - 1 - entry.drafts, 0); i < samples; ++i) {
      if (Count(rows) == kFinalStateRows) break;
      rows.push_back(first_row + i);
      keys.emplace_back(entry.request, entry.start + entry.first_sampled_row + i);
    }
    first_row += samples;
  }
  if (rows.empty()) return;

  if (next_row_ + Count(rows) > kFinalStateRows) next_row_ = 0;
  ops_.GatherRows(states, rows, ring_.Rows(next_row_, Count(rows)));
  for (const Key& key : keys) {
    if (const std::optional<Key> old = std::exchange(key_of_row_[next_row_], key)) {
      row_of_key_.erase(*old);
    }
    row_of_key_[key] = next_row_++;
  }
}

std::optional<int> FinalStates::Find(RequestId request, int position) const {
  const auto found = row_of_key_.find({request, position});
  return found == row_of_key_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace lockstep
