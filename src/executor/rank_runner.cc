#include "executor/rank_runner.h"

#include <exception>
#include <utility>

#include "base/rank_fault.h"

namespace lockstep {
namespace {

class RankRunner final : public Runner {
 public:
  RankRunner(std::unique_ptr<Runner> runner, std::unique_ptr<Communicator> communicator, int rank)
      : runner_(std::move(runner)), communicator_(std::move(communicator)), rank_(rank) {}

  const ExecutorInfo& info() const override { return runner_->info(); }

  BatchResult Run(const Batch& batch) override {
    return InStep([&] { return runner_->Run(batch); });
  }

  void Replay(std::span<const StateReplay> replays) override {
    InStep([&] { runner_->Replay(replays); });
  }

  std::vector<std::vector<TokenId>> Draft(std::span<const DraftEntry> entries) override {
    return InStep([&] { return runner_->Draft(entries); });
  }

 private:
  template <typename Call>
  auto InStep(const Call& call) -> decltype(call()) {
    if (communicator_ == nullptr) throw RankFault("Rank {} has left the others.", rank_);
    try {
      return call();
    } catch (const RankFault&) {
      communicator_.reset();
      throw;
    } catch (const std::exception& error) {
      communicator_.reset();
      throw RankFault("Rank {} failed in the middle of a step: {}", rank_, error.what());
    }
  }

  std::unique_ptr<Runner> runner_;
  std::unique_ptr<Communicator> communicator_;  // Last, since it may use the runner's device.
  int rank_;
};

}  // namespace

std::unique_ptr<Runner> CreateRankRunner(std::unique_ptr<Runner> runner,
                                         std::unique_ptr<Communicator> communicator, int rank) {
  return std::make_unique<RankRunner>(std::move(runner), std::move(communicator), rank);
}

}  // namespace lockstep
