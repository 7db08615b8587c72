#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "draft/speculative_config.h"
#include "executor/executor_options.h"
#include "executor/runner.h"
#include "harness/transcript.h"
#include "parallel/rank_group.h"

// Ranks as threads, joined by the real Gloo on loopback.
namespace lockstep::test {

// Calls `body` for each rank on a thread of its own. Rethrows the lowest rank's exception.
void OnEachRank(int size, const std::function<void(int rank)>& body);

// The members of one group. They must all call `exchange` equally often.
std::vector<RankGroup> MakeGroup(int size);

// A lone rank and groups of other sizes, which all get every call. It answers as the lone rank.
class Ensemble final : public Runner {
 public:
  Ensemble(const std::filesystem::path& folder, const ExecutorOptions& options,
           std::span<const int> sizes);

  // The first call in which any rank's samples, drafts or drafter's logits differed, or nothing.
  // Verification hides a drafter's faults, so equal replies would not show those.
  const std::string& difference() const { return difference_; }

  const ExecutorInfo& info() const override { return groups_.front().front().runner->info(); }
  BatchResult Run(const Batch& batch) override;
  void Replay(std::span<const StateReplay> replays) override;
  std::vector<std::vector<TokenId>> Draft(std::span<const DraftEntry> entries) override;

 private:
  struct Rank {
    std::unique_ptr<Runner> runner;
    std::uint64_t draft_logits = 0;  // A digest of all so far.
  };

  template <typename Call>
  auto Compare(const char* name, const Call& call);

  std::deque<std::vector<Rank>> groups_;
  std::string difference_;
};

struct Comparison {
  std::string difference;  // The first, or nothing.
  std::vector<Transcript> replies;
};

// Serves `requests`, 40 at a time, on an Ensemble. Also compares the replies and the fingerprint
// with those of a lone rank that serves one at a time without drafts.
Comparison CompareSizes(const std::filesystem::path& folder, ExecutorOptions options,
                        const SpeculativeConfig& speculation, std::span<const int> sizes,
                        std::span<const Request> requests);

}  // namespace lockstep::test
