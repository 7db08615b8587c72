#include "engine/waiting_queue.h"

#include <algorithm>

#include "base/check.h"

namespace lockstep {
namespace {

Sequence* NextOfClient(const std::deque<Sequence*>& queue, const SlotShares& shares,
                       const WaitingQueue::Filter& may_start) {
  Sequence* best = nullptr;
  int best_level = 0;
  for (Sequence* each : queue) {
    if (best != nullptr) {
      if (best_level == 0 || each->priority > best->priority) break;
      if (each->group == best->group || shares.GroupLevel(*each) >= best_level) continue;
    }
    if (!may_start(*each)) continue;
    best = each;
    best_level = shares.GroupLevel(*each);
  }
  return best;
}

}  // namespace

void WaitingQueue::Insert(Sequence& sequence) {
  std::deque<Sequence*>& queue = queues_[sequence.client];
  queue.insert(std::ranges::upper_bound(queue, sequence.rank(), {}, &Sequence::rank), &sequence);
  ++size_;
}

void WaitingQueue::Erase(const Sequence& sequence) {
  std::deque<Sequence*>& queue = queues_.at(sequence.client);
  const auto place = std::ranges::lower_bound(queue, sequence.rank(), {}, &Sequence::rank);
  CHECK(place != queue.end() && *place == &sequence, "request {} is not waiting",
        ToIndex(sequence.id));
  queue.erase(place);
  if (queue.empty()) queues_.erase(sequence.client);
  --size_;
}

Sequence* WaitingQueue::Next(const SlotShares& shares, const Filter& may_start,
                             std::span<const ClientId> except) const {
  Sequence* best = nullptr;
  for (const auto& [client, queue] : queues_) {
    if (std::ranges::count(except, client) > 0) continue;
    Sequence* next = NextOfClient(queue, shares, may_start);
    if (next == nullptr) continue;
    if (best == nullptr || shares.ClaimOf(*next) < shares.ClaimOf(*best)) best = next;
  }
  return best;
}

void WaitingQueue::Audit() const {
  for (const auto& [client, queue] : queues_) {
    CHECK(std::ranges::is_sorted(queue, {}, &Sequence::rank),
          "a waiting request has left its place in the order");
  }
}

}  // namespace lockstep
