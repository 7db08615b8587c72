#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>

#include "base/clock.h"
#include "engine/request.h"

namespace lockstep {

enum class AppendResult {
  kQueued,
  kFull,   // It may be offered again when a segment has ended.
  kEnded,  // The input has been ended, or the request is over.
};

// The chunks of one resumable request that wait for their turn. Any thread.
class InputQueue {
 public:
  static constexpr int kMaxChunks = 256;
  static constexpr std::int64_t kMaxItems = 1 << 22;  // See CountItems. One chunk always fits.

  struct Chunk {
    Request request;
    Seconds arrived{};
  };

  explicit InputQueue(Chunk first);

  [[nodiscard]] AppendResult Push(Chunk chunk);
  std::optional<Chunk> Pop();

  // No chunk is taken after this. Those that are queued stay.
  void End();
  bool ended() const;

 private:
  mutable std::mutex mutex_;
  std::deque<Chunk> chunks_;
  std::int64_t items_ = 0;
  bool ended_ = false;
};

}  // namespace lockstep
