#pragma once

#include <unordered_map>

#include "engine/sequence.h"

namespace lockstep {

// Decides when the grammar of a waiting sequence begins. A matcher and its mask take a few bits for
// each token of the vocabulary, which a deep queue cannot afford. So a client's first arrivals
// begin at once, and the others when their turn to start has come. Engine thread only.
class FirstMasks {
 public:
  explicit FirstMasks(int slots) : slots_(slots) {}

  static bool IsDue(const Sequence& sequence) {
    return sequence.grammar && !sequence.grammar->begun();
  }

  void OnArrival(Sequence& sequence) {
    if (IsDue(sequence) && Ahead(sequence) < slots_) Begin(sequence);
  }

  // Returns false only while its client has twice as many first masks under way as there are slots.
  bool MayBegin(const Sequence& sequence) const { return Ahead(sequence) / 2 < slots_; }

  // The sequence waits until its mask has come.
  void Begin(Sequence& sequence) {
    int& ahead = ahead_[sequence.client];
    sequence.grammar->Begin();
    sequence.awaiting_mask = true;
    ++ahead;
  }

  // Stops counting a sequence that starts for the first time, or ends before that.
  void OnLeaving(const Sequence& sequence) {
    if (sequence.grammar && sequence.grammar->begun()) --ahead_.at(sequence.client);
  }

 private:
  int Ahead(const Sequence& sequence) const {
    const auto found = ahead_.find(sequence.client);
    return found == ahead_.end() ? 0 : found->second;
  }

  int slots_;
  std::unordered_map<ClientId, int> ahead_;  // Sequences that have begun, and have never run.
};

}  // namespace lockstep
