#include "base/log_queue.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <csignal>
#include <utility>

#include <fmt/format.h>

#include "base/log_form.h"

namespace lockstep {

bool WriteAll(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(descriptor, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {  // Another process has made the descriptor non-blocking.
      pollfd watched{descriptor, POLLOUT};
      poll(&watched, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

LogQueue::LogQueue(int descriptor, std::size_t capacity)
    : descriptor_(descriptor), capacity_(capacity), writer_([this] { Run(); }) {}

LogQueue::~LogQueue() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  writer_.join();
}

void LogQueue::Push(std::string line) {
  const std::lock_guard lock(mutex_);
  bytes_ += lines_.emplace_back(std::move(line)).size();
  ++unwritten_;
  for (; bytes_ > capacity_ && lines_.size() > 1; lines_.pop_front()) {
    bytes_ -= lines_.front().size();
    ++gap_;
    ++dropped_;
    --unwritten_;
  }
  changed_.notify_one();
}

bool LogQueue::Flush(Seconds patience) const {
  std::int64_t writes = writes_;
  for (Seconds deadline = SteadyNow() + patience; unwritten_ > 0;) {
    if (const std::int64_t now = writes_; now != std::exchange(writes, now)) {
      deadline = SteadyNow() + patience;
    }
    if (SteadyNow() > deadline) return false;
    poll(nullptr, 0, /*timeout=*/1);
  }
  return true;
}

void LogQueue::Run() {
  // A handler that calls Flush must not run on the thread that it waits for.
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);

  std::int64_t unreported = 0;
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !lines_.empty(); });
    if (lines_.empty()) return;
    const std::string line = std::move(lines_.front());
    lines_.pop_front();
    bytes_ -= line.size();
    unreported += std::exchange(gap_, 0);
    lock.unlock();

    if (unreported > 0) {
      // Both stay on the stack, so a lack of memory cannot throw here.
      fmt::memory_buffer message;
      fmt::memory_buffer notice;
      fmt::format_to(fmt::appender(message), "The log was blocked, and {} lines were dropped here.",
                     unreported);
      AppendLogLine({LogLevel::kWarning, "WARNING:  "}, {message.data(), message.size()}, notice);
      if (Write({notice.data(), notice.size()})) unreported = 0;
    }
    if (!Write(line)) {
      ++unreported;
      ++dropped_;
    }
    --unwritten_;
  }
}

// Writing in pieces lets Flush tell a slow reader from one that has stopped.
bool LogQueue::Write(std::string_view text) {
  for (std::size_t at = 0; at < text.size(); at += PIPE_BUF) {
    if (!WriteAll(descriptor_, text.substr(at, PIPE_BUF))) return false;
    ++writes_;
  }
  return true;
}

}  // namespace lockstep
