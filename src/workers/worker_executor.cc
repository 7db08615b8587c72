#include "workers/worker_executor.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "base/log.h"
#include "executor/step.h"
#include "workers/launcher.h"

namespace lockstep {
namespace workers {
namespace {

constexpr Seconds kWatchInterval{0.1};
// The pause after a failed restart grows fourfold, so that five attempts outlast a shortage of
// 20 seconds.
constexpr Seconds kFirstRetryPause{0.25};
constexpr Seconds kLongestRetryPause{30};
// Workers that die so soon after a restart, and before any work, are likely to do it again. The
// pause before the next restart then doubles each time.
constexpr Seconds kProbation{60};
constexpr Seconds kFirstRelapsePause{0.1};

using State = ExecutorHealth::State;

std::string AsSentence(const std::string& text) { return text.ends_with('.') ? text : text + "."; }

// The engine's thread talks to the ranks itself, so that a step wakes no third thread. The
// supervisor starts them, watches them between steps, and starts them again.
class WorkerExecutor final : public Executor {
 public:
  WorkerExecutor(const std::filesystem::path& folder, const ExecutorOptions& options,
                 const WorkerOptions& workers, const Launch& launch)
      : workers_(workers), launcher_(folder, options, workers, launch, stopping_) {
    std::packaged_task<void()> start([this] {
      std::unique_ptr<Group> group = launcher_.Start();
      const std::lock_guard lock(calling_);
      group_ = std::move(group);
    });
    std::future<void> started = start.get_future();
    supervisor_ = std::thread([this, start = std::move(start)]() mutable {
      start();
      if (group_) Supervise();
    });
    try {
      started.get();
    } catch (const std::exception& error) {
      supervisor_.join();
      throw ConfigError("{}", AsSentence(error.what()));
    }
    const std::lock_guard lock(calling_);
    if (group_) LogInfo("Workers: {}.", group_->Describe());
  }

  ~WorkerExecutor() override {
    Change([this] { stopping_ = true; });
    supervisor_.join();
  }

  const ExecutorInfo& info() const override { return launcher_.info(); }

  void Submit(Step step) override {
    Send([&] {
      // The ranks may be waiting for masks that will never come, or their answer would pass for
      // this step's.
      if (in_flight_) throw Interrupted("A step was abandoned.");
      group_->Submit(step);
      in_flight_ = true;
    });
  }

  void SubmitMasks(LateMasks masks) override {
    Send([&] { group_->SubmitMasks(masks); });
  }

  StepResult Collect() override {
    const std::lock_guard lock(calling_);
    in_flight_ = false;
    // The engine bounds the restarts that a request causes, and other requests wait for them. So
    // only a loss from outside leaves the workers on probation.
    const Seconds probation_ends = std::exchange(probation_ends_, {});
    try {
      return group_->Collect(workers_.call_timeout());
    } catch (const StepFailed&) {
      throw;
    } catch (const GroupLost& loss) {
      const bool from_outside = loss.cause() == Cause::kOutside;
      if (from_outside) probation_ends_ = probation_ends;
      Lose(loss);
      if (from_outside) throw Interrupted("{}", loss.what());
      throw StepFailed(loss.stage(), loss.what());
    } catch (const std::exception& error) {
      Lose(error);  // Half a message may have been read.
      throw;
    }
  }

  bool lost() const override { return lost_; }

  bool Resume(Seconds patience) override {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, patience, [this] { return health_.state != State::kRecovering; });
    if (health_.state == State::kFailed) throw Error("{}", health_.reason);
    lost_ = health_.state != State::kReady;
    return !lost_;
  }

  ExecutorHealth health() const override {
    const std::lock_guard lock(mutex_);
    return health_;
  }

 private:
  template <typename Call>
  void Send(const Call& call) {
    const std::lock_guard lock(calling_);
    if (lost_) throw Interrupted("The workers were lost.");
    try {
      call();
    } catch (const std::exception& error) {
      in_flight_ = false;
      Lose(error);  // Half a message may have been sent, or its masks remembered.
      throw;
    }
  }

  template <typename Edit>
  void Change(const Edit& edit) {
    const std::lock_guard lock(mutex_);
    edit();
    changed_.notify_all();
  }

  // With `calling_` held.
  void Lose(const std::exception& error) {
    const std::string reason = AsSentence(error.what());
    LogError("{} The workers restart, and open requests go on after that.", reason);
    const Seconds longer = std::clamp(2 * relapse_pause_, kFirstRelapsePause, kLongestRetryPause);
    relapse_pause_ = SteadyNow() < probation_ends_ ? longer : Seconds{};
    Change([&] {
      lost_ = true;
      health_.state = State::kRecovering;
      health_.reason = reason;
    });
  }

  void Supervise() {
    while (!stopping_) {
      std::unique_lock lock(mutex_);
      const auto recovering = [this] { return health_.state == State::kRecovering; };
      changed_.wait_for(lock, kWatchInterval, [&] { return stopping_ || recovering(); });
      const bool restart = recovering();
      lock.unlock();
      if (!restart) {
        Watch();
      } else if (!Restart()) {
        return;
      }
    }
  }

  void Watch() {
    const std::unique_lock lock(calling_, std::try_to_lock);
    if (!lock || in_flight_ || health().state != State::kReady) return;
    try {
      group_->Watch();
    } catch (const GroupLost& loss) {
      Lose(loss);
    }
  }

  // While the executor is lost no call touches the group, so this holds no lock for long.
  bool Restart() {
    const Seconds began = SteadyNow();
    Replace(nullptr);
    if (relapse_pause_ > Seconds{}) {
      LogWarning("The workers died before they did any work, so the restart waits {:.1f} s.",
                 relapse_pause_.count());
      Pause(relapse_pause_);
    }
    std::string reason = health().reason;
    Seconds pause = kFirstRetryPause;
    for (int attempt = 1; attempt <= workers_.max_failed_restarts && !stopping_; ++attempt) {
      try {
        std::unique_ptr<Group> group = launcher_.Start();
        LogInfo("The workers are back after {:.1f} s: {}.", (SteadyNow() - began).count(),
                group->Describe());
        Replace(std::move(group));
        Change([this] { health_ = {.restarts = health_.restarts + 1}; });
        return true;
      } catch (const std::exception& error) {
        if (stopping_) break;
        reason = AsSentence(error.what());
        LogError("Restart {} of {} failed. {}", attempt, workers_.max_failed_restarts, reason);
      }
      if (attempt == workers_.max_failed_restarts) break;
      Pause(pause);
      pause = std::min(4 * pause, kLongestRetryPause);
    }
    GiveUp(reason);
    return false;
  }

  void Pause(Seconds pause) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, pause, [this] { return stopping_.load(); });
  }

  void Replace(std::unique_ptr<Group> group) {
    const std::lock_guard lock(calling_);
    probation_ends_ = SteadyNow() + kProbation;
    group_ = std::move(group);
  }

  void GiveUp(const std::string& reason) {
    Change([&] {
      health_.state = State::kFailed;
      health_.reason = fmt::format("The workers are lost, after {} failed restarts. {}",
                                   workers_.max_failed_restarts, reason);
    });
    if (workers_.on_failure && !stopping_) workers_.on_failure();
  }

  const WorkerOptions workers_;
  std::atomic<bool> stopping_ = false;
  Launcher launcher_;

  std::mutex calling_;  // Taken before `mutex_`.
  std::unique_ptr<Group> group_;
  bool in_flight_ = false;  // A loss is then for Collect to find, since the step may be to blame.
  Seconds probation_ends_{};
  Seconds relapse_pause_{};  // The supervisor reads it while no call can lose the workers.

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  ExecutorHealth health_;
  std::atomic<bool> lost_ = false;  // Outlasts the restart, until the engine has heard of it.

  std::thread supervisor_;
};

}  // namespace
}  // namespace workers

std::unique_ptr<Executor> CreateWorkerExecutor(const std::filesystem::path& folder,
                                               const ExecutorOptions& options,
                                               const WorkerOptions& workers,
                                               const workers::Launch& launch) {
  return std::make_unique<workers::WorkerExecutor>(folder, options, workers, launch);
}

}  // namespace lockstep
