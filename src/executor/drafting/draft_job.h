#pragma once

#include <optional>
#include <span>
#include <vector>

#include "executor/runner.h"
#include "ops/delta_net.h"

namespace lockstep {

// One request's draft while it grows.
struct DraftJob {
  const DraftEntry* entry = nullptr;
  int count = 0;        // The most tokens that it draws.
  int sound = 0;        // How many of them it keeps: fewer, once a sample fails or it is stopped.
  int reach = 0;        // As in OutputMatrix.
  SamplingRules rules;  // As if `drafts` were committed.
  std::vector<TokenId> drafts;
  // For a drafter with recurrent layers: the slot of the state before the rows it has yet to read,
  // and the copy that brings that up to date.
  std::optional<int> state;
  Snapshot snapshot;
  int spare_state = 0;  // The slot of the state that reads its drafts.
  int row = 0;          // Its place in the latest pass.

  bool growing() const { return Count(drafts) < sound; }

  // The position of the last committed token.
  int anchor() const { return Count(entry->tokens) - 1; }
  const BlockTable& table() const { return entry->tables.front(); }
  std::span<const TokenId> Before(int position) const { return entry->tokens.first(position); }
  TokenId TokenAt(int position) const {
    return position <= anchor() ? entry->tokens[position] : drafts[position - anchor() - 1];
  }
};

}  // namespace lockstep
