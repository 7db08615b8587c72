#pragma once

#include <deque>
#include <functional>
#include <map>
#include <span>

#include "engine/sequence.h"
#include "engine/slot_shares.h"

namespace lockstep {

// The sequences that are not running. Each client has a queue of its own, so that a long one costs
// the search for another client's sequence nothing. Engine thread only.
class WaitingQueue {
 public:
  using Filter = std::function<bool(const Sequence&)>;

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }

  void Insert(Sequence& sequence);
  void Erase(const Sequence& sequence);

  // Of those that `may_start` accepts, but for the clients in `except`, the one with the least
  // claim. Null if there is none.
  Sequence* Next(const SlotShares& shares, const Filter& may_start,
                 std::span<const ClientId> except = {}) const;

  // Checks that every queue is in order.
  void Audit() const;

 private:
  std::map<ClientId, std::deque<Sequence*>> queues_;  // Each by rank.
  int size_ = 0;
};

}  // namespace lockstep
