#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "benchmarks.h"
#include "executor/load/load_runner.h"
#include "executor/local_executor.h"
#include "statistics.h"
#include "stepper.h"
#include "workers/worker_executor.h"

namespace lockstep::bench {
namespace {

namespace fs = std::filesystem;

constexpr int kStepsInBurst = 5;
constexpr int kRoundsPerPrefill = 10;

std::int64_t StatusField(const fs::path& process, const std::string& name) {
  std::ifstream status(process / "status");
  std::int64_t value = 0;
  for (std::string word; status >> word;) {
    if (word == name && status >> value) break;
  }
  return value;
}

std::set<fs::path> Children() {
  std::set<fs::path> children;
  for (const fs::path& process : fs::directory_iterator("/proc")) {
    if (StatusField(process, "PPid:") == getpid()) children.insert(process);
  }
  return children;
}

// One way of running the model.
class Contender {
 public:
  // No ranks means in this process.
  Contender(const fs::path& folder, ExecutorOptions options, int ranks) {
    const std::set<fs::path> others = Children();
    if (ranks > 1) options.threads = std::max(1, *options.threads / ranks);
    executor_ = ranks == 0 ? std::make_unique<LocalExecutor>(LoadRunner(folder, options))
                           : CreateWorkerExecutor(folder, options, {.ranks = ranks});
    std::ranges::set_difference(Children(), others, std::back_inserter(processes_));
    stepper_ = std::make_unique<Stepper>(*executor_);
    Prefill();
  }

  double Prefill() { return stepper_->Prefill(kPrefill); }

  // The mean of a burst of steps, after one that wakes its threads and lets the last one's sleep.
  double Decode() {
    stepper_->Decode(1);
    double seconds = 0;
    for (int step = 0; step < kStepsInBurst; ++step) seconds += stepper_->Decode(1);
    return seconds / kStepsInBurst;
  }

  double EmptyCall() { return stepper_->Idle(); }

  // The most that any of its ranks has resident. The peak would count the making of random weights.
  double Gigabytes() const {
    std::int64_t kibibytes = 0;
    for (const fs::path& process : processes_) {
      kibibytes = std::max(kibibytes, StatusField(process, "VmRSS:"));
    }
    return static_cast<double>(kibibytes) * 1024 / 1e9;
  }

 private:
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<Stepper> stepper_;
  std::vector<fs::path> processes_;
};

}  // namespace

void BenchmarkRanks(const fs::path& folder, ExecutorOptions options, int rounds) {
  options.dummy_weights = true;
  options.max_model_len = 2 * kPrefill;
  Contender inside(folder, options, 0);
  Contender lone(folder, options, 1);
  Contender pair(folder, options, 2);

  Series step;
  Series call;
  Series lone_cost;
  Series pair_decode;
  Series pair_prefill;
  for (int round = 0; round < rounds; ++round) {
    // The lone worker is in both ratios, and its two neighbours take turns to go first.
    const bool forwards = round % 2 == 0;
    const double before = (forwards ? inside : pair).Decode();
    const double middle = lone.Decode();
    call.Add(lone.EmptyCall() * 1e6);
    const double after = (forwards ? pair : inside).Decode();
    step.Add(middle * 1e3);
    lone_cost.Add(middle / (forwards ? before : after));
    pair_decode.Add(middle / (forwards ? after : before));
    if (round % kRoundsPerPrefill != 0) continue;
    const auto [one, two] =
        TimePair(round / kRoundsPerPrefill, [&] { lone.Prefill(); }, [&] { pair.Prefill(); });
    pair_prefill.Add(one / two);
  }

  fmt::print("\nRanks of {}, random weights, after {} tokens, {} rounds\n", folder.string(),
             kContext, rounds);
  fmt::print("  step of a lone worker, ms         {}\n", step.Summary(2));
  fmt::print("  its time / time in this process   {}\n", lone_cost.Summary(3));
  fmt::print("  call with nothing to do, us       {}\n", call.Summary(0));
  fmt::print("  2 ranks / 1 rank, decoding speed  {}\n", pair_decode.Summary(2));
  fmt::print("  the same, prefill of {}          {}\n", kPrefill, pair_prefill.Summary(2));
  fmt::print("  the same, memory of each rank     {:.2f}, or {:.2f} of {:.2f} GB\n",
             pair.Gigabytes() / lone.Gigabytes(), pair.Gigabytes(), lone.Gigabytes());
}

}  // namespace lockstep::bench
