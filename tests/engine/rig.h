#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/engine_core.h"
#include "harness/callback_drafter.h"
#include "harness/dice.h"
#include "harness/hash_executor.h"
#include "harness/toy_grammar.h"
#include "harness/transcript.h"

namespace lockstep::test {

constexpr int kMaxLength = 1024;

inline std::vector<TokenId> Text(int length, int seed) {
  Dice dice(seed);
  std::vector<TokenId> text(length);
  for (TokenId& token : text) token = TokenId{dice.Between(1, HashExecutor::kPlainTokens - 1)};
  return text;
}

inline Request Continue(std::vector<TokenId> prompt, int tokens) {
  return {.prompt = {std::move(prompt)},
          .sampling = {.temperature = 0},
          .stopping = {.max_tokens = tokens, .ignore_eos = true},
          .logprobs = 0};
}

// A request whose every token is `kConstant`, which the rig's drafters propose.
constexpr TokenId kConstant{3};
inline Request Repeat(std::vector<TokenId> prompt, int tokens) {
  Request request = Continue(std::move(prompt), tokens);
  request.sampling.allowed_token_ids = {kConstant};
  return request;
}

inline Request NeverConstant(int tokens) {
  Request request = Continue(Text(9, 2), tokens);
  request.sampling.logit_bias = {{kConstant, -100}};
  return request;
}

// A core on a clock where a step takes 10 ms, and 1 ms more for each row.
class Rig {
 public:
  explicit Rig(const CacheLayout& layout, const EngineOptions& options = {},
               int max_model_len = kMaxLength, const std::optional<DrafterInfo>& drafter = {})
      : executor(layout, max_model_len, drafter, [this] { return now; }),
        core(executor, HashExecutor::vocabulary(), options,
             {.lookups = OneLookup([this](const DraftQuery& query) { return lookup(query); }),
              .background = std::make_unique<InlineBackground>([this] { return masks_are_late; }),
              .clock = [this] { return now; },
              .observer =
                  [this](const EngineReport& latest) {
                    report = latest;
                    for (const DraftOutcome& draft : report.drafts)
                      drafted_by[draft.method] += draft.drafted;
                  }}) {
    executor.draft = [this](std::span<const DraftEntry> entries) {
      now += drafting_time * std::ranges::max(entries, {}, &DraftEntry::count).count;
      return std::vector(entries.size(), std::vector(15, kConstant));
    };
    executor.after_run = [this](const Batch& batch) {
      rows.push_back(0);
      for (const BatchEntry& entry : batch.entries) rows.back() += Count(entry.tokens);
      batches.push_back(batch);
      now += Seconds(0.01 + 0.001 * rows.back());
    };
  }

  const Transcript& Add(Request request) {
    Transcript& transcript = transcripts_.emplace_back();
    core.Add(
        RequestId{Count(transcripts_)}, std::move(request),
        [&](const Update& update) { transcript.Add(update); }, now);
    return transcript;
  }

  // One step, of which the listeners hear at once.
  void Step() {
    core.Step();
    core.Flush();
  }

  void Drain() {
    while (!core.idle()) core.Step();
  }

  const Transcript& Run(Request request) {
    const Transcript& transcript = Add(std::move(request));
    Drain();
    return transcript;
  }

  std::function<Draft(const DraftQuery&)> lookup = [](const DraftQuery& /*query*/) {
    return Draft{std::vector(15, kConstant), 3};
  };
  bool masks_are_late = false;
  Seconds drafting_time{0.002};  // For each token of the executor's drafter.
  Seconds now{};
  EngineReport report;
  std::map<std::string_view, int> drafted_by;
  HashExecutor executor;
  EngineCore core;
  std::vector<Batch> batches;
  std::vector<int> rows;

 private:
  std::deque<Transcript> transcripts_;
};

inline const CacheLayout kRoomy{.blocks = 256};
inline const EngineOptions kPinned{.speculation = {.num_speculative_tokens = 5, .adaptive = false}};
inline const DrafterInfo kHead{.method = "mtp", .max_tokens = 15};
inline Draft NoLookup(const DraftQuery& /*query*/) { return {}; }

}  // namespace lockstep::test
