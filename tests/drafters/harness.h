#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "executor/step.h"
#include "harness/transcript.h"
#include "service/served_model.h"

namespace lockstep::test {

// Exactly `k` tokens a round, by `method` alone.
SpeculativeConfig Pinned(DraftMethod method, int k, std::optional<std::string> model = {});

inline const SpeculativeConfig kPlain{.num_speculative_tokens = 0};

// Loads quietly: unless `options` differ, on one thread, for 256 positions, with a small cache in
// which stale slots are NaN.
ServedModel LoadTiny(const std::filesystem::path& target, const SpeculativeConfig& speculation,
                     ExecutorOptions options = {});

// The message with which that refuses, or nothing.
std::string Refusal(const std::filesystem::path& target, const SpeculativeConfig& speculation,
                    const ExecutorOptions& options = {});

struct Outcome {
  std::vector<Transcript> replies;
  Usage usage;
  int rounds = 0;  // In which a draft was verified.

  double mean_length() const { return 1 + 1.0 * usage.accepted_draft_tokens / rounds; }
};

// The first difference from `expected` under the promise, or failed request, or nothing.
std::string Differences(const Outcome& actual, const Outcome& expected);

// An engine on LoadTiny, with prefix caching.
class TinyServer {
 public:
  TinyServer(const std::filesystem::path& target, const SpeculativeConfig& speculation,
             const ExecutorOptions& options = {});

  const ExecutorInfo& info() const { return model_.executor->info(); }
  Outcome Run(std::span<const Request> requests, int at_once = 1);

 private:
  int rounds_ = 0;
  ServedModel model_;
  Engine engine_;
};

// Greedy, with scores, and to the full length.
Request Continue(std::vector<TokenId> prompt, int max_tokens);

// One request on an executor, step by step as the engine would run it. Its blocks are in reverse
// order, and the executor must have room for 256 positions in each cache group.
class Stepper {
 public:
  // Computes all of `tokens` but the last, in two chunks. The second scores that last token, so it
  // needs its final state, as if it had sampled it.
  Stepper(Executor& executor, std::vector<TokenId> tokens, SamplingOptions sampling);

  std::vector<TokenId> Draft(int count);

  // Verifies `drafts`, and appends `committed`: those of them that were accepted, and one token.
  void Commit(std::span<const TokenId> drafts, std::span<const TokenId> committed);

 private:
  void Run(int start, int rows, int first_sampled, std::span<const TokenId> drafts);
  StepResult Submit();

  Executor& executor_;
  std::vector<TokenId> tokens_;
  Step step_;                       // What the executor has yet to hear.
  std::vector<BlockTable> tables_;  // For each cache group.
  std::optional<StateId> state_;
};

}  // namespace lockstep::test
