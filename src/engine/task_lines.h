#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include "engine/client_id.h"

namespace lockstep {

// The tasks that wait for a pool of threads. Each client's start in the order in which they came,
// and the clients take turns. The pool's last free thread is kept for a client that has no task
// running, so no client can occupy them all. The pool's mutex guards it.
class TaskLines {
 public:
  // The pool runs at most so many tasks at once.
  explicit TaskLines(int threads) : free_threads_(threads) {}

  // `task` must not throw. A short one needs no `client`, and may take any thread.
  void Push(std::function<void()> task, std::optional<ClientId> client);

  int waiting() const { return waiting_; }
  bool CanStart() { return Next() != nullptr; }

  // Runs the next task, which CanStart has just promised, with the pool's mutex released.
  void RunNext(std::unique_lock<std::mutex>& lock);

 private:
  struct Line {
    std::deque<std::function<void()>> tasks;
    int running = 0;
    std::int64_t last_turn = 0;
  };

  Line* Next();

  std::map<std::optional<ClientId>, Line> lines_;
  int free_threads_;
  int waiting_ = 0;
  std::int64_t turns_ = 0;
};

}  // namespace lockstep
