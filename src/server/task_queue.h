#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

namespace lockstep {

// Threads that start tasks in the order in which they were posted, and sleep when there are none.
class TaskQueue {
 public:
  explicit TaskQueue(int threads);

  // Any thread. `task` must not throw.
  void Post(std::function<void()> task);

  // Waits for the tasks that are running. No other will start.
  void Stop();

 private:
  void Work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::jthread> threads_;
};

}  // namespace lockstep
