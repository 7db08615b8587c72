#include "engine/task_lines.h"

#include <utility>

namespace lockstep {

void TaskLines::Push(std::function<void()> task, std::optional<ClientId> client) {
  lines_[client].tasks.push_back(std::move(task));
  ++waiting_;
}

TaskLines::Line* TaskLines::Next() {
  Line* next = nullptr;
  for (auto& [client, line] : lines_) {
    if (line.tasks.empty() || (client && line.running > 0 && free_threads_ == 1)) continue;
    if (next == nullptr || line.last_turn < next->last_turn) next = &line;
  }
  return next;
}

void TaskLines::RunNext(std::unique_lock<std::mutex>& lock) {
  Line& line = *Next();
  std::function<void()> task = std::move(line.tasks.front());
  line.tasks.pop_front();
  line.last_turn = ++turns_;
  ++line.running;
  --waiting_;
  --free_threads_;
  lock.unlock();
  std::exchange(task, nullptr)();  // What it holds may push a task as it is destroyed.
  lock.lock();
  --line.running;
  ++free_threads_;
}

}  // namespace lockstep
