#pragma once

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "base/ids.h"

namespace lockstep::bpe {

struct Candidate {
  int rank;
  int position;  // Of the left symbol.
  TokenId left;
  TokenId right;
  TokenId merged;
};

// The merges that one word could make. The earliest comes out first, and of its occurrences the
// leftmost.
//
// A heap of all of a long word's candidates misses the cache at every step. So they wait in a list
// for each rank, and the heap takes only those that arrive when their rank's turn has come.
class MergeQueue {
 public:
  // Begins a word of `symbols`. The queue must be empty.
  void Start(int symbols) {
    constexpr int kLongWord = 256;
    turn_ = symbols < kLongWord ? std::numeric_limits<int>::max() : -1;
  }

  void Push(const Candidate& candidate) {
    if (candidate.rank > turn_) return waiting_[candidate.rank].push_back(candidate);
    heap_.push_back(candidate);
    std::ranges::push_heap(heap_, kLater);
  }

  std::optional<Candidate> Pop() {
    if (heap_.empty() && current_.empty()) {
      if (waiting_.empty()) return std::nullopt;
      auto next = waiting_.extract(waiting_.begin());
      turn_ = next.key();
      current_ = std::move(next.mapped());
      std::ranges::reverse(current_);
      if (!std::ranges::is_sorted(current_, kLater)) std::ranges::sort(current_, kLater);
    }
    const bool from_heap =
        current_.empty() || (!heap_.empty() && kLater(current_.back(), heap_.front()));
    if (from_heap) std::ranges::pop_heap(heap_, kLater);
    std::vector<Candidate>& source = from_heap ? heap_ : current_;
    const Candidate first = source.back();
    source.pop_back();
    return first;
  }

 private:
  static constexpr auto kLater = [](const Candidate& a, const Candidate& b) {
    return std::tie(a.rank, a.position) > std::tie(b.rank, b.position);
  };

  int turn_ = 0;
  std::vector<Candidate> current_;                 // Of rank `turn_`, the leftmost last.
  std::vector<Candidate> heap_;                    // Of that rank or an earlier one.
  std::map<int, std::vector<Candidate>> waiting_;  // By later rank.
};

}  // namespace lockstep::bpe
