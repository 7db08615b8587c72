#pragma once

#include <cstdint>
#include <span>
#include <tuple>
#include <unordered_map>

#include "engine/sequence.h"

namespace lockstep {

// Counts the running sequences of each client and each group, and says from that whose turn it is.
// Slots are shared out evenly among clients, and a client's slots evenly among its groups. Where
// the counts are equal, the earlier arrival wins, so one client's single requests are served first
// come, first served. Engine thread only.
class SlotShares {
 public:
  void Start(const Sequence& sequence);
  void Stop(const Sequence& sequence);

  // How many sequences of the same group are running.
  int GroupSize(const Sequence& sequence) const;

  // The waiting sequence with the least claim starts first, and the running one with the greatest
  // is preempted first. That is never the earliest of the most urgent, unless it runs alone.
  using Claim = std::tuple<std::int64_t, int, int, std::int64_t>;
  Claim ClaimOf(const Sequence& sequence) const;

  // `running` is not empty.
  Sequence& Victim(std::span<Sequence* const> running) const;

  // The running sequence that should give way to `waiting`: one that is no more urgent, and whose
  // party would even then have no fewer slots. Null if there is none.
  Sequence* FindOverShare(std::span<Sequence* const> running, const Sequence& waiting) const;

  bool operator==(const SlotShares&) const = default;

 private:
  int ClientSize(const Sequence& sequence) const;

  // Neither holds a zero.
  std::unordered_map<ClientId, int> clients_;
  std::unordered_map<std::int64_t, int> groups_;
};

}  // namespace lockstep
