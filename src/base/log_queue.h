#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "base/clock.h"

namespace lockstep {

// Writes all of `text`, however long that takes. Returns false if the descriptor fails.
bool WriteAll(int descriptor, std::string_view text);

// Writes lines to a descriptor from a thread of its own, so that no caller waits for whoever reads
// them. Beyond `capacity` bytes it drops the oldest lines, since the newest say why a process
// ended, and writes their number in their place. Any thread may call it.
class LogQueue {
 public:
  // Borrows `descriptor`.
  LogQueue(int descriptor, std::size_t capacity);
  // Waits until every line has been written, or the descriptor has failed.
  ~LogQueue();

  // `line` includes its line end.
  void Push(std::string line);

  // Waits for the queued lines for as long as the reader takes some bytes every `patience`.
  // Returns whether all were written. A signal handler may call it.
  bool Flush(Seconds patience) const;

  std::int64_t dropped() const { return dropped_; }

 private:
  void Run();
  bool Write(std::string_view text);

  const int descriptor_;
  const std::size_t capacity_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> lines_;
  std::size_t bytes_ = 0;
  std::int64_t gap_ =
      0;  // The number of lines that were dropped just before the first of `lines_`.
  bool stopping_ = false;

  std::atomic<std::int64_t> unwritten_ = 0;  // Queued, or being written.
  std::atomic<std::int64_t> writes_ = 0;
  std::atomic<std::int64_t> dropped_ = 0;

  std::thread writer_;
};

}  // namespace lockstep
