#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace lockstep {

// The compute threads. One thread at a time may call ParallelFor, and it takes part in the work.
//
// Tasks are claimed, not assigned, so a thread that the kernel has set aside delays nothing unless
// it holds a task. Idle threads spin for the gaps inside a step and sleep through longer ones.
// Every task runs with rounding to nearest and with denormals kept.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int size() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls `body(task, thread)` for each task below `tasks`, starting them in order, and returns
  // when all have ended. `thread` is below size() and picks scratch memory; no result may depend
  // on it. Rethrows the first exception. Must not be nested.
  template <typename Body>
  void ParallelFor(int tasks, const Body& body) {
    Run(tasks, &body, [](const void* erased, int task, int thread) {
      (*static_cast<const Body*>(erased))(task, thread);
    });
  }

 private:
  using Call = void (*)(const void* body, int task, int thread);

  void Run(int tasks, const void* body, Call call);
  void Drain(int thread);
  void Work(int thread);

  // The job. A thread reads these only while it holds a task, when they cannot change.
  const void* body_ = nullptr;
  Call call_ = nullptr;
  int tasks_ = 0;

  alignas(64) std::atomic<int> unclaimed_ = 0;
  alignas(64) std::atomic<int> unfinished_ = 0;
  alignas(64) std::atomic<int> sleepers_ = 0;
  std::atomic<std::uint32_t> wakeups_ = 0;
  std::atomic<bool> stopping_ = false;

  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  std::vector<std::thread> workers_;
};

}  // namespace lockstep
