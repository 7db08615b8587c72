#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/ids.h"
#include "cache/slots.h"
#include "draft/draft_stopper.h"
#include "executor/executor_info.h"
#include "ops/sample.h"
#include "sampling/sampling_rules.h"

namespace lockstep {

// Consecutive tokens of one request. Prefill, decoding and verification differ in nothing else.
struct BatchEntry {
  RequestId request{};
  int start = 0;                // The position of tokens[0]. All before it are in the cache.
  std::vector<TokenId> tokens;  // Real ids, at least one.
  int drafts = 0;               // How many of the last tokens are drafts.
  // For each group of layers, a table that covers the last token. A model with full attention
  // alone has one group.
  std::vector<BlockTable> tables;
  std::optional<StateUse> state;  // If the model has recurrent layers.
  // One spec for each row from `first_sampled_row` on. The row of position p yields token p + 1.
  int first_sampled_row = 0;
  std::vector<SampleSpec> samples;
  // The tokens before `start`, borrowed. Only a model that embeds n-grams reads the last few.
  std::span<const TokenId> earlier_tokens;
};

struct Batch {
  // What was trimmed or freed since the last batch. Nothing reads these slots before writing them.
  std::vector<BlockTail> stale;
  std::vector<BatchEntry> entries;
  // If set, the runner calls it when the layers have run, with its copy of all entries' specs in
  // order, and samples by what this leaves there.
  std::function<void(std::span<SampleSpec>)> complete_specs;
};

// For each entry of a batch, a sample for each of its specs.
using BatchResult = std::vector<std::vector<Sample>>;

// A request for a draft. The target has computed all of `tokens` but the last. The entry borrows
// what it points to.
struct DraftEntry {
  RequestId request{};
  std::span<const TokenId> tokens;     // The prompt and the committed output.
  int count = 0;                       // How many to draft, at least 1.
  std::span<const BlockTable> tables;  // These cover `count` positions after the last token.
  std::optional<StateId> state;        // The target's, before the last token. It must not change.
  // With the target's options and noise, a draft agrees more often.
  const SamplingRules* rules = nullptr;
  std::shared_ptr<const TokenMask> mask;  // If set, what a grammar allows as the first token.
  // If set, the drafter rates each token as the stopper's draft `index`, and asks it which drafts
  // go on. All entries of a call have the same.
  DraftStopper* stopper = nullptr;
  int index = 0;
  // The drafter's own note of how many of the first table's blocks it has read in full. It lasts
  // from call to call, and is lowered when one of those is replaced.
  int* blocks_read = nullptr;
};

// A loaded model with its caches, on one rank. It knows slots and rows, and remembers no request:
// each call says all that it needs. One thread at a time.
class Runner {
 public:
  virtual ~Runner() = default;

  virtual const ExecutorInfo& info() const = 0;

  // Runs the model once, writing the keys and values of every token, and samples. If it throws,
  // the slots that the batch was to write are undefined, and all others are intact.
  virtual BatchResult Run(const Batch& batch) = 0;

  // Advances recurrent state through the accepted drafts of the last Run. If it throws, the states
  // that it was to write are undefined.
  virtual void Replay(std::span<const StateReplay> /*replays*/) {}

  // Returns up to `count` guesses for each entry, if there is a drafter. Whether or not it throws,
  // what the target keeps for committed tokens stays intact.
  virtual std::vector<std::vector<TokenId>> Draft(std::span<const DraftEntry> /*entries*/) {
    return {};
  }
};

}  // namespace lockstep
