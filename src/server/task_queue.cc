#include "server/task_queue.h"

#include <utility>

namespace lockstep {

TaskQueue::TaskQueue(int threads) : idle_(threads) {
  for (int i = 0; i < threads; ++i) {
    threads_.emplace_back([this](const std::stop_token& stop) { Work(stop); });
  }
}

void TaskQueue::Post(std::function<void()> task, std::optional<ClientId> client) {
  {
    const std::lock_guard lock(mutex_);
    lines_[client].tasks.push_back(std::move(task));
  }
  posted_.notify_one();
}

void TaskQueue::Stop() {
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
}

TaskQueue::Line* TaskQueue::NextLine() {
  Line* next = nullptr;
  for (auto& [client, line] : lines_) {
    if (line.tasks.empty() || (client && line.running > 0 && idle_ == 1)) continue;
    if (next == nullptr || line.last_turn < next->last_turn) next = &line;
  }
  return next;
}

void TaskQueue::Work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (true) {
    Line* line = nullptr;
    posted_.wait(lock, stop, [&] { return (line = NextLine()) != nullptr; });
    if (stop.stop_requested()) return;
    std::function<void()> task = std::move(line->tasks.front());
    line->tasks.pop_front();
    line->last_turn = ++turns_;
    ++line->running;
    --idle_;
    if (idle_ > 0 && NextLine() != nullptr) posted_.notify_one();
    lock.unlock();
    task();
    task = nullptr;  // What it holds may post as it is destroyed.
    lock.lock();
    --line->running;
    ++idle_;
  }
}

}  // namespace lockstep
