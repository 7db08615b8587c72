#include "engine/slot_shares.h"

#include <algorithm>

namespace lockstep {
namespace {

template <typename Key>
int CountOf(const std::unordered_map<Key, int>& counts, Key key) {
  const auto found = counts.find(key);
  return found == counts.end() ? 0 : found->second;
}

template <typename Key>
void Decrement(std::unordered_map<Key, int>& counts, Key key) {
  if (--counts.at(key) == 0) counts.erase(key);
}

}  // namespace

void SlotShares::Start(const Sequence& sequence) {
  ++clients_[sequence.client];
  ++groups_[sequence.group];
}

void SlotShares::Stop(const Sequence& sequence) {
  Decrement(clients_, sequence.client);
  Decrement(groups_, sequence.group);
}

int SlotShares::ClientSize(const Sequence& sequence) const {
  return CountOf(clients_, sequence.client);
}

int SlotShares::GroupSize(const Sequence& sequence) const {
  return CountOf(groups_, sequence.group);
}

SlotShares::Claim SlotShares::ClaimOf(const Sequence& sequence) const {
  return {sequence.priority, ClientSize(sequence), GroupSize(sequence), sequence.ticket};
}

Sequence& SlotShares::Victim(std::span<Sequence* const> running) const {
  return *std::ranges::max(running, {}, [this](const Sequence* each) { return ClaimOf(*each); });
}

Sequence* SlotShares::FindOverShare(std::span<Sequence* const> running,
                                    const Sequence& waiting) const {
  Sequence* found = nullptr;
  for (Sequence* each : running) {
    const int lead = each->client == waiting.client ? GroupSize(*each) - GroupSize(waiting)
                                                    : ClientSize(*each) - ClientSize(waiting);
    if (lead < 2 || each->priority < waiting.priority) continue;
    if (found == nullptr || ClaimOf(*each) > ClaimOf(*found)) found = each;
  }
  return found;
}

}  // namespace lockstep
