#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "executor/runner.h"
#include "ops/ops.h"

namespace lockstep {

// The target's final states for the latest rows from which a draft may start. A drafter that needs
// only the state behind a request's last token thus takes no memory for each token of context.
class FinalStates {
 public:
  // `ops` must outlive this.
  FinalStates(Ops& ops, int width);

  static std::int64_t Bytes(int width);

  // Takes note of a batch that the target has run. `states` has a row for each of its samples.
  void Record(std::span<const BatchEntry> entries, Matrix states);

  // Returns the row of all() that has the state of that position, if one has.
  std::optional<int> Find(RequestId request, int position) const;
  Matrix all() const { return ring_; }

 private:
  using Key = std::pair<RequestId, int>;  // The second is a position.

  Ops& ops_;
  Buffer buffer_;
  Matrix ring_;
  int next_row_ = 0;
  std::vector<std::optional<Key>> key_of_row_;
  std::map<Key, int> row_of_key_;
};

}  // namespace lockstep
