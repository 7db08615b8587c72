#pragma once

#include <chrono>
#include <thread>

#include "base/log.h"
#include "checkpoint/hub/http.h"

namespace lockstep::hub {

// Bounds the attempts at one request, and spaces them out.
class Retry {
 public:
  // Call while handling `error`. Waits for the next attempt, or rethrows if there is to be none.
  // A long transfer may be cut many times as long as it keeps making `progress`.
  void After(const TransientError& error, bool progress) {
    if (progress) in_a_row_ = 0;
    if (++in_a_row_ == kMaxInARow || ++total_ == kMaxTotal || error.pause() > kLongestPause) throw;
    LogWarning("Trying again after: {}", error.what());
    std::this_thread::sleep_for(error.pause() + kFirstPause * (1 << (in_a_row_ - 1)));
  }

 private:
  static constexpr int kMaxInARow = 5;
  static constexpr int kMaxTotal = 100;
  static constexpr std::chrono::milliseconds kFirstPause{200};
  static constexpr std::chrono::minutes kLongestPause{5};

  int in_a_row_ = 0;
  int total_ = 0;
};

}  // namespace lockstep::hub
