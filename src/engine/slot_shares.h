#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <tuple>
#include <unordered_map>

#include "engine/sequence.h"

namespace lockstep {

// Counts the running sequences of each client and each group, and says from that whose turn it is.
// Slots are shared out evenly among clients, and a client's slots among its groups. Where the
// counts are equal, the earlier arrival wins. Engine thread only.
//
// Groups are compared in whole eighths of the slots. So one client's requests with a few choices
// each are served whole and in order of arrival: their choices share the prompt's blocks, and
// their replies do not all pile up at once.
class SlotShares {
 public:
  explicit SlotShares(int slots) : eighth_(std::max(slots / 8, 1)) {}

  void Start(const Sequence& sequence);
  void Stop(const Sequence& sequence);

  // How many eighths of the slots the other running sequences of its group have.
  int GroupLevel(const Sequence& sequence) const;
  // How many sequences of its client are running.
  int ClientSize(const Sequence& sequence) const;

  // The waiting sequence with the least claim starts first, and the running one with the greatest
  // is preempted first. That is never the earliest of the most urgent, unless it runs alone.
  using Claim = std::tuple<std::int64_t, int, int, std::int64_t>;
  Claim ClaimOf(const Sequence& sequence) const;

  // `running` is not empty.
  Sequence& Victim(std::span<Sequence* const> running) const;

  // The running sequence that should give way to `waiting`: one that is no more urgent, and whose
  // party would even then have more than the other has now. Null if there is none.
  enum class Shortage { kSlots, kBlocks };
  Sequence* FindOverShare(std::span<Sequence* const> running, const Sequence& waiting,
                          Shortage shortage) const;

  // Whether `waiting` may start while another client's `blocked` waits for blocks.
  bool MayPass(std::span<Sequence* const> running, const Sequence& waiting,
               const Sequence& blocked) const;

  bool operator==(const SlotShares&) const = default;

 private:
  int eighth_;
  // Neither holds a zero.
  std::unordered_map<ClientId, int> clients_;
  std::unordered_map<std::int64_t, int> groups_;
};

}  // namespace lockstep
