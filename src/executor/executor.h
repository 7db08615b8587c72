#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "base/ids.h"
#include "cache/cache_layout.h"
#include "cache/slots.h"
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
  // For consecutive rows from `first_sampled_row` on. The row of position p yields token p + 1.
  int first_sampled_row = 0;
  std::vector<SampleSpec> samples;
};

struct Batch {
  // What was trimmed or freed since the last batch. Nothing reads these slots before writing them.
  std::vector<BlockTail> stale;
  std::vector<BatchEntry> entries;
};

// For each entry, a sample for each of its specs.
using BatchResult = std::vector<std::vector<Sample>>;

// A request to the executor's drafter. The target has computed all of `tokens` but the last.
struct DraftEntry {
  RequestId request{};
  std::vector<TokenId> tokens;     // The prompt and the committed output.
  int count = 0;                   // How many to draft, at least 1.
  std::vector<BlockTable> tables;  // These cover `count` positions after the last token.
  std::optional<StateId> state;    // The target's, before the last token. It must not change.
  SamplingRules rules;  // With the target's options and noise, a draft agrees more often.
  std::shared_ptr<const TokenMask> mask;  // If set, what a grammar allows as the first token.
};

// A drafter that runs on the device.
struct DrafterInfo {
  std::string method;     // As in --speculative-config.
  int max_tokens = 0;     // The longest draft.
  bool one_pass = false;  // It drafts all tokens at once, not one after another.
};

// Of all ranks together.
struct WeightSizes {
  std::int64_t resident = 0;
  std::int64_t read_per_token = 0;  // Without embedding tables and the experts not chosen.
};

// What was loaded and where, in words. Nothing is decided by it.
struct LoadSummary {
  std::string model;
  std::string devices;
  std::string weights;  // These three are of the rank that holds most.
  std::string cache;
  std::string state;  // Empty without recurrent layers.
};

// What the engine must know about the model and its memory.
struct ExecutorInfo {
  int vocab_size = 0;  // Rows of the model's head.
  int max_model_len = 0;
  CacheLayout cache;        // With room for one request of max_model_len.
  std::string fingerprint;  // Changes whenever the bits of a reply may change.
  WeightSizes weights;
  std::optional<DrafterInfo> drafter;
  LoadSummary summary;
};

// A call was cut short, or never began, for a reason that has nothing to do with what it asked.
class Interrupted : public Error {
 public:
  using Error::Error;
};

struct ExecutorHealth {
  enum class State { kReady, kRecovering, kFailed };  // The last is final.

  State state = State::kReady;
  int restarts = 0;    // Those that succeeded.
  std::string reason;  // Unless it is ready.
};

// The engine's only way to the model: plain values in, tokens and scores out. One thread at a time.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual const ExecutorInfo& info() const = 0;

  // Runs the model once, writing the keys and values of every token, and samples. If it throws,
  // the slots that the batch was to write are undefined, and all others are intact.
  virtual BatchResult Run(const Batch& batch) = 0;

  // Follows a Run in which drafts were accepted, for a model with recurrent layers. If it throws,
  // the states that it was to write are undefined.
  virtual void Replay(std::span<const StateReplay> /*replays*/) {}

  // For each entry up to `count` guesses, if there is a drafter. Whether or not it throws, what the
  // target keeps for committed tokens stays intact.
  virtual std::vector<std::vector<TokenId>> Draft(std::span<const DraftEntry> /*entries*/) {
    return {};
  }

  // Whether it has lost every slot, whatever the calls above promise. That can happen during one
  // of them, which then throws, or between two. Until Resume succeeds they throw Interrupted.
  virtual bool lost() const { return false; }

  // Waits that long at most for it to work again, with every slot undefined. Throws Error if it
  // never will.
  virtual bool Resume(Seconds /*patience*/) { return true; }

  // Any thread, at any time.
  virtual ExecutorHealth health() const { return {}; }
};

}  // namespace lockstep
