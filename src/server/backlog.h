#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "base/clock.h"
#include "engine/observer.h"

namespace lockstep {

struct BacklogOptions {
  int max_requests = 16384;
  std::optional<std::int64_t> max_tokens;  // Of the prompts that have not had their first token.
  std::optional<std::int64_t> max_bytes;   // For RequestMemory. Serve sets it if no flag has.
  // A step that prefills a full batch of a large model on a few cores takes minutes.
  Seconds stall_timeout{600};
};

// The requests that the engine was given and has not finished. They are counted outside its thread,
// so the count is right when that thread is stuck. Any thread.
class Backlog {
 public:
  explicit Backlog(const BacklogOptions& options) : options_(options) {}

  const BacklogOptions& options() const { return options_; }

  // Counts a request. Call it after each Engine::Submit that returned.
  void Add();
  void Record(const EngineReport& report);

  // Counts a prompt as queued until the last copy of the result is gone. That must happen before
  // this object goes.
  std::shared_ptr<const void> QueuePrompt(int tokens);

  int size() const;
  bool full() const;
  bool full_of_tokens() const;

  // How things stood at the engine's latest report.
  struct Load {
    int waiting = 0;
    double cache_usage = 0;
  };
  Load load() const;

  // How long the engine has had work and reported nothing, if that is beyond `timeout`.
  std::optional<Seconds> Stall(Seconds timeout) const;

 private:
  const BacklogOptions options_;
  mutable std::mutex mutex_;
  int requests_ = 0;  // Below zero for a moment, if one ends before its Add.
  std::atomic<std::int64_t> queued_tokens_ = 0;
  Seconds silent_since_{};
  Load load_;
};

}  // namespace lockstep
