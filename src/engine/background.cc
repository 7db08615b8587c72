#include "engine/background.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "engine/task_lines.h"

namespace lockstep {
namespace {

class BackgroundThreads final : public Background {
 public:
  ~BackgroundThreads() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    for (Queue& queue : queues_) {
      queue.posted.notify_all();
      for (std::thread& thread : queue.threads) thread.join();
    }
  }

  void Post(Lane lane, ClientId client, std::function<void()> task) override {
    Queue& queue = queues_.at(ToIndex(lane));
    const std::lock_guard lock(mutex_);
    try {
      if (queue.tasks.waiting() >= queue.idle && Count(queue.threads) < queue.max_threads) {
        queue.threads.emplace_back([this, lane] { Work(lane); });
      }
    } catch (const std::system_error&) {
      if (queue.threads.empty()) return task();
    }
    queue.tasks.Push(std::move(task), client);
    queue.WakeOne();
  }

  void Wait(const std::function<bool()>& done, Seconds patience) override {
    std::unique_lock lock(mutex_);
    awaited_ = &done;
    finished_.wait_for(lock, patience, done);
    awaited_ = nullptr;
  }

 private:
  struct Queue {
    const int max_threads;
    TaskLines tasks{max_threads};
    std::condition_variable posted;
    std::vector<std::thread> threads;
    int idle = 0;
    bool waking = false;  // A thread has been notified, and has not yet looked at the tasks.

    // Each thread wakes the next, so that many tasks cost their poster one system call.
    void WakeOne() {
      if (idle > 0 && !std::exchange(waking, true)) posted.notify_one();
    }
  };

  void Work(Lane lane) {
    constexpr int kSlowNiceness = 10;
    if (lane == Lane::kSlow) setpriority(PRIO_PROCESS, gettid(), kSlowNiceness);
    // A thread that wakes must not take the engine's core before the next step is submitted.
    const sched_param no_priority{};
    sched_setscheduler(0, SCHED_BATCH, &no_priority);
    Queue& queue = queues_.at(ToIndex(lane));
    std::unique_lock lock(mutex_);
    while (true) {
      ++queue.idle;
      while (!stopping_ && !queue.tasks.CanStart()) {
        queue.posted.wait(lock);
        queue.waking = false;
      }
      --queue.idle;
      if (stopping_) return;
      if (queue.tasks.waiting() > 1) queue.WakeOne();
      queue.tasks.RunNext(lock);
      if (awaited_ != nullptr && (*awaited_)()) finished_.notify_one();
    }
  }

  std::mutex mutex_;
  std::condition_variable finished_;
  const std::function<bool()>* awaited_ = nullptr;  // What the engine waits for, while it does.
  // By lane. A task is known to be slow only afterwards, so the quick lane needs threads to spare.
  std::array<Queue, 2> queues_{Queue{.max_threads = 9}, Queue{.max_threads = 3}};
  bool stopping_ = false;
};

}  // namespace

std::unique_ptr<Background> CreateBackgroundThreads() {
  return std::make_unique<BackgroundThreads>();
}

}  // namespace lockstep
