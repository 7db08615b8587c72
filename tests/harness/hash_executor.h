#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "executor/local_executor.h"
#include "ops/cpu/sampler.h"
#include "text/vocabulary.h"

namespace lockstep::test {

// A model of a few dozen tokens whose logits hash everything that it reads from the caches, so that
// one wrong, stale or missing slot changes them. It samples with the real sampler, and it checks
// each batch against the runner's contract.
//
// It is its own executor, so that an engine can be given it directly.
class HashExecutor final : public Runner, public LocalExecutor {
 public:
  static constexpr int kVocabSize = 24;
  static constexpr int kPlainTokens = 22;  // The model never chooses the other two.
  static constexpr TokenId kEos{0};
  static constexpr TokenId kNanToken{22};    // Its keys and values are NaN.
  static constexpr TokenId kFatalToken{23};  // A batch that holds it fails.

  // Letters, pairs of letters and pieces of a character. The last ids are padding.
  static const Vocabulary& vocabulary();

  // The token that the model tends to put after `token`.
  static TokenId Successor(TokenId token) { return TokenId{(ToIndex(token) * 5 + 3) % 21 + 1}; }

  HashExecutor(CacheLayout layout, int max_model_len, std::optional<DrafterInfo> drafter = {},
               Clock clock = SteadyNow);

  const ExecutorInfo& info() const override { return info_; }
  BatchResult Run(const Batch& batch) override;
  void Replay(std::span<const StateReplay> replays) override;
  std::vector<std::vector<TokenId>> Draft(std::span<const DraftEntry> entries) override;

  void Submit(Step step) override;
  StepResult Collect() override;
  bool busy() const { return busy_; }  // A step has been submitted, and not yet collected.
  std::function<void(const Step&)> on_submit;

  // What the drafter says, if there is one.
  std::function<std::vector<std::vector<TokenId>>(std::span<const DraftEntry>)> draft;

  // These are called once the work is done. If one throws, all that the work wrote is ruined.
  std::function<void(const Batch&)> after_run;
  std::function<void()> after_replay;

 private:
  static constexpr std::uint64_t kNan = 0;

  static std::uint64_t Combine(std::uint64_t a, std::uint64_t b);

  std::vector<Sample> RunEntry(const BatchEntry& entry, std::span<const SampleSpec> specs);
  std::uint64_t Attend(const BatchEntry& entry, int position, std::uint64_t hidden);
  Sample SampleRow(std::uint64_t hidden, TokenId token, const SampleSpec& spec);
  std::uint64_t& Slot(const BlockTable& table, int position);
  void Write(std::uint64_t& slot, std::uint64_t value);
  void Save(std::span<const StateSave> saves, int rows, std::uint64_t state);
  void RuinIfThrows(const std::function<void()>& call);

  ExecutorInfo info_;
  bool busy_ = false;
  cpu::Sampler sampler_;
  std::vector<std::uint64_t> slots_;
  std::vector<std::uint64_t> states_;
  std::map<StateId, std::vector<std::uint64_t>> draft_inputs_;
  std::vector<std::uint64_t*> written_;
};

}  // namespace lockstep::test
