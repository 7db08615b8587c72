#include "base/thread_pool.h"

#include <chrono>
#include <system_error>
#include <utility>

#include "base/check.h"
#include "base/error.h"
#include "base/float_mode.h"

namespace lockstep {
namespace {

constexpr int kSpinsBeforeYield = 256;
constexpr auto kIdleBeforeSleep = std::chrono::milliseconds(2);

// Spins briefly, then offers the core to any other thread that wants it. Returns `ready()`.
template <typename Ready>
bool SpinFor(const Ready& ready) {
  for (int spin = 0; spin < kSpinsBeforeYield; ++spin) {
    if (ready()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  std::this_thread::yield();
  return ready();
}

void Dismiss(std::vector<std::thread>& workers, std::atomic<bool>& stopping,
             std::atomic<std::uint32_t>& wakeups) {
  stopping = true;
  ++wakeups;
  wakeups.notify_all();
  for (std::thread& worker : workers) worker.join();
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  CHECK(threads >= 1, "a pool of {} threads", threads);
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread] { Work(thread); });
    }
  } catch (const std::system_error& error) {
    Dismiss(workers_, stopping_, wakeups_);
    throw ConfigError(
        "The system allowed only {} of {} compute threads: {}. Lower --threads, or raise this "
        "process's limits on threads and memory.",
        size(), threads, error.what());
  }
}

ThreadPool::~ThreadPool() { Dismiss(workers_, stopping_, wakeups_); }

void ThreadPool::Run(int tasks, const void* body, Call call) {
  const StandardFloatMode float_mode;
  if (tasks <= 1 || workers_.empty()) {
    for (int task = 0; task < tasks; ++task) call(body, task, 0);
    return;
  }

  body_ = body;
  call_ = call;
  tasks_ = tasks;
  unfinished_.store(tasks, std::memory_order_relaxed);
  // Sequentially consistent, like the two in Work: either we see a sleeper or it sees the tasks.
  unclaimed_ = tasks;
  if (sleepers_ > 0) {
    ++wakeups_;
    wakeups_.notify_all();
  }

  Drain(0);
  while (!SpinFor([this] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::Drain(int thread) {
  int finished = 0;
  for (int left = unclaimed_.load(std::memory_order_relaxed); left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1, std::memory_order_acquire,
                                          std::memory_order_relaxed)) {
      continue;
    }
    try {
      call_(body_, tasks_ - left, thread);
    } catch (...) {
      const std::lock_guard lock(failure_mutex_);
      if (!failure_) failure_ = std::current_exception();
    }
    ++finished;
    left = unclaimed_.load(std::memory_order_relaxed);
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::Work(int thread) {
  using std::chrono::steady_clock;
  const StandardFloatMode float_mode;
  const auto has_tasks = [this] { return unclaimed_.load(std::memory_order_relaxed) > 0; };
  auto sleep_at = steady_clock::now();
  while (!stopping_) {
    if (SpinFor(has_tasks)) {
      Drain(thread);
      sleep_at = steady_clock::now() + kIdleBeforeSleep;
    } else if (steady_clock::now() >= sleep_at) {
      const std::uint32_t seen = wakeups_;
      ++sleepers_;
      if (unclaimed_ == 0 && !stopping_) wakeups_.wait(seen);
      --sleepers_;
      sleep_at = steady_clock::now() + kIdleBeforeSleep;
    }
  }
}

}  // namespace lockstep
