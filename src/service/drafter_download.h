#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "base/clock.h"
#include "checkpoint/hub.h"

namespace lockstep {

// Downloads a drafter that nobody asked for, on a thread of its own, and logs how that ends. The
// destructor stops it, and the cache keeps what has arrived for the next attempt.
class DrafterDownload {
 public:
  DrafterDownload(std::string drafter, const HubOptions& hub, const DownloadLimits& limits);

  const std::string& drafter() const { return drafter_; }

  // Returns true when the download has ended, well or badly, or else false after `patience`. It
  // then goes on for the sake of the next start.
  bool Await(std::optional<Seconds> patience);

 private:
  void Run(const HubOptions& hub, const DownloadLimits& limits, const std::stop_token& stop);

  const std::string drafter_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool ended_ = false;
  bool late_ = false;  // The start has gone on without it.
  std::jthread thread_;
};

}  // namespace lockstep
