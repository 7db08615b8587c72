#include "server/task_queue.h"

#include <utility>

namespace lockstep {

TaskQueue::TaskQueue(int threads, void (*before_each)())
    : before_each_(before_each), lines_(threads) {
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back([this](const std::stop_token& stop) { Work(stop); });
  }
}

void TaskQueue::Post(std::function<void()> task, std::optional<ClientId> client) {
  if (before_each_ != nullptr) {
    task = [before = before_each_, task = std::move(task)] {
      before();
      task();
    };
  }
  {
    const std::lock_guard lock(mutex_);
    lines_.Push(std::move(task), client);
  }
  posted_.notify_one();
}

void TaskQueue::Stop() {
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
}

void TaskQueue::Work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (true) {
    posted_.wait(lock, stop, [this] { return lines_.CanStart(); });
    if (stop.stop_requested()) return;
    if (lines_.waiting() > 1) posted_.notify_one();  // Another task may have become free to start.
    lines_.RunNext(lock);
  }
}

}  // namespace lockstep
