#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <vector>

#include "engine/task_lines.h"

namespace lockstep {

// Threads that run tasks in the order of TaskLines, and sleep when there are none.
class TaskQueue {
 public:
  // `before_each`, if set, runs ahead of every task on its thread.
  explicit TaskQueue(int threads, void (*before_each)() = nullptr);

  // Any thread. See TaskLines::Push.
  void Post(std::function<void()> task, std::optional<ClientId> client = std::nullopt);

  // Waits for the tasks that are running. No other will start.
  void Stop();

 private:
  void Work(const std::stop_token& stop);

  void (*before_each_)();
  std::mutex mutex_;
  std::condition_variable_any posted_;
  TaskLines lines_;
  std::vector<std::jthread> threads_;
};

}  // namespace lockstep
