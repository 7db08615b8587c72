// A rank like the server's own, but for the faults in workers/faults.h.

#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <stdexcept>
#include <thread>

#include "base/rank_fault.h"
#include "workers/faults.h"
#include "workers/rank_main.h"

namespace lockstep::test {
namespace {

bool Holds(const Batch& batch, Fault fault, int least_drafts = 0) {
  return std::ranges::any_of(batch.entries, [&](const BatchEntry& entry) {
    return entry.drafts >= least_drafts && !entry.samples.empty() &&
           entry.samples.front().seed == ToIndex(fault);
  });
}

class FaultyRunner final : public Runner {
 public:
  explicit FaultyRunner(std::unique_ptr<Runner> sound) : sound_(std::move(sound)) {}

  const ExecutorInfo& info() const override { return sound_->info(); }

  BatchResult Run(const Batch& batch) override {
    if (Holds(batch, Fault::kSegfault) || Holds(batch, Fault::kSegfaultOnDraftRows, 1)) {
      std::raise(SIGSEGV);
    }
    for (const BatchEntry& entry : batch.entries) {
      const bool decodes = Count(entry.tokens) - entry.drafts == 1 && entry.start > 0;
      if (decodes && Holds({.entries = {entry}}, Fault::kSegfaultWhileDecoding))
        std::raise(SIGSEGV);
      if (Count(entry.tokens) > 64 && Holds({.entries = {entry}}, Fault::kSegfaultOnLongChunks))
        std::raise(SIGSEGV);
    }
    if (Holds(batch, Fault::kDeviceError)) throw RankFault("an illegal address on the device");
    if (Holds(batch, Fault::kException)) throw std::runtime_error("a passing fault");
    if (Holds(batch, Fault::kLongStep)) std::this_thread::sleep_for(kLongStepTime);
    while (Holds(batch, Fault::kHangOnLongDrafts, 2)) std::this_thread::sleep_for(kLongStepTime);
    BatchResult result = sound_->Run(batch);
    if (Holds(batch, Fault::kOtherResult)) result.front().emplace_back();
    return result;
  }

  void Replay(std::span<const StateReplay> replays) override { sound_->Replay(replays); }

  std::vector<std::vector<TokenId>> Draft(std::span<const DraftEntry> entries) override {
    for (const DraftEntry& entry : entries) {
      const std::uint64_t seed = entry.rules->Specs({}).front().seed;
      if (seed == ToIndex(Fault::kSegfaultInDrafter)) std::raise(SIGSEGV);
    }
    return sound_->Draft(entries);
  }

 private:
  std::unique_ptr<Runner> sound_;
};

}  // namespace
}  // namespace lockstep::test

int main() {
  using namespace lockstep;
  prctl(PR_SET_DUMPABLE, 0);      // No core files.
  std::signal(SIGSEGV, SIG_DFL);  // A sanitizer would report what is meant.
  RunRank([](const auto& folder, const auto& options, const RankGroup& ranks) {
    std::unique_ptr<Runner> runner = LoadRunner(folder, options, ranks);
    if (ranks.rank + 1 == ranks.size) {
      runner = std::make_unique<test::FaultyRunner>(std::move(runner));
    }
    return runner;
  });
}
