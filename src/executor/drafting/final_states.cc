#include "executor/drafting/final_states.h"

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
  for (const BatchEntry& entry : entries) {
    // What the request had from here on belonged to rejected drafts.
    auto stale = row_of_key_.lower_bound({entry.request, entry.start});
    while (stale != row_of_key_.end() && stale->first.first == entry.request) {
      key_of_row_[stale->second].reset();
      stale = row_of_key_.erase(stale);
    }
    for (int i = 0; i < Count(entry.samples) && Count(rows) < kFinalStateRows; ++i) {
      std::optional<Key>& key = key_of_row_[next_row_];
      if (key) row_of_key_.erase(*key);
      key = {entry.request, entry.start + entry.first_sampled_row + i};
      row_of_key_[*key] = next_row_;
      rows.push_back(next_row_);
      next_row_ = (next_row_ + 1) % kFinalStateRows;
    }
  }
  if (!rows.empty()) ops_.ScatterRows(states.Rows(0, Count(rows)), rows, ring_);
}

std::optional<int> FinalStates::Find(RequestId request, int position) const {
  const auto found = row_of_key_.find({request, position});
  return found == row_of_key_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace lockstep
