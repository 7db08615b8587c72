#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <vector>

#include "engine/client_id.h"

namespace lockstep {

// Threads that run tasks, and sleep when there are none. Each client's tasks start in the order in
// which they were posted, and the clients take turns. The last idle thread is kept for a client
// that has no task running, so no client can occupy them all.
class TaskQueue {
 public:
  explicit TaskQueue(int threads);

  // Any thread. `task` must not throw. A short one needs no `client`, and may take any thread.
  void Post(std::function<void()> task, std::optional<ClientId> client = std::nullopt);

  // Waits for the tasks that are running. No other will start.
  void Stop();

 private:
  struct Line {
    std::deque<std::function<void()>> tasks;
    int running = 0;
    std::int64_t last_turn = 0;
  };

  Line* NextLine();
  void Work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::map<std::optional<ClientId>, Line> lines_;
  int idle_;
  std::int64_t turns_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace lockstep
