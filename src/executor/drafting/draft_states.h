#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/ids.h"
#include "executor/drafting/draft_job.h"

namespace lockstep {

// Which request's recurrent state a draft model has in each of its few slots. Holds no tensors.
// A state outlives its request, whose next segment may use it, so it is checked against the tokens.
class DraftStates {
 public:
  explicit DraftStates(int slots) : slots_(slots) {}

  // Gives each job the slot that its request had, or else the one that has been idle longest. With
  // too few slots some get none: taking turns would have them all recompute all the time.
  void Assign(std::span<DraftJob> jobs);

  // How many tokens the slot's state has read, if those begin `tokens`, and otherwise zero.
  int Length(int slot, std::span<const TokenId> tokens) const;

  // The slot's state has read exactly `tokens`.
  void Set(int slot, std::span<const TokenId> tokens);

  void InvalidateAll();

 private:
  struct Slot {
    std::optional<RequestId> request;
    std::vector<TokenId> tokens;
    std::int64_t last_call = 0;
  };

  std::vector<Slot> slots_;
  std::int64_t calls_ = 0;
};

}  // namespace lockstep
