#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>

#include "ops/sample.h"

namespace lockstep::workers {

// What both ends of a stream of messages remember of it, so that a long list crosses once and then
// only its changes do. They stay alike because they see the same messages in the same order.
class ListHistory {
 public:
  static constexpr std::size_t kMaskSlots = 256;

  // The bytes of the last list at `place`, for the caller to bring up to date. Empty at first.
  std::string& Recall(std::uint64_t place) {
    List& list = lists_[place];
    list.recalled = true;
    return list.bytes;
  }

  std::shared_ptr<const TokenMask>& mask(std::size_t slot) { return masks_.at(slot); }

  // Nothing says when a request has ended, so lists are forgotten once they fall out of use.
  void EndMessage() {
    if (++messages_ % kMessagesPerSweep != 0) return;
    std::erase_if(lists_, [](const auto& entry) { return !entry.second.recalled; });
    for (auto& [place, list] : lists_) list.recalled = false;
  }

 private:
  static constexpr int kMessagesPerSweep = 64;

  struct List {
    std::string bytes;
    bool recalled = false;  // Since the last sweep.
  };

  std::unordered_map<std::uint64_t, List> lists_;
  std::array<std::shared_ptr<const TokenMask>, kMaskSlots> masks_;
  std::int64_t messages_ = 0;
};

}  // namespace lockstep::workers
