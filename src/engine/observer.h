#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "cache/block_ages.h"
#include "engine/request.h"

namespace lockstep {

struct DraftOutcome {
  int drafted = 0;
  int accepted = 0;
  std::string_view method;  // Lives as long as the executor.
};

struct FinishedRequest {
  FinishReason reason = FinishReason::kStop;
  Usage usage;
  int max_tokens = 0;
  Seconds queued{};         // From its arrival to its first step.
  Seconds prefill{};        // From then to its first token.
  Seconds decoding{};       // From then to its end.
  bool not_finite = false;  // As in Finish.
};

// What happened since the last report, and how things stand.
struct EngineReport {
  int prompt_tokens = 0;  // Of the requests that got their first token, cached ones included.
  int cached_tokens = 0;  // Of those.
  int generated_tokens = 0;
  int prefix_queries = 0;  // In tokens, at a request's first admission.
  int prefix_hits = 0;
  int preemptions = 0;
  std::vector<DraftOutcome> drafts;        // One for each request that had a draft.
  std::vector<Seconds> first_token_times;  // From arrival.
  std::vector<Seconds> token_gaps;         // Between a request's steps.
  std::vector<FinishedRequest> finished;   // Each chunk of a resumable request counts as one.
  BlockTimes block_times;                  // Only with EngineOptions::block_sample.

  int running = 0;
  int waiting = 0;
  int parked = 0;               // Resumable requests between two segments.
  double cache_usage = 0;       // The share of blocks that live requests hold.
  bool drafter_paused = false;  // The executor's drafter is not worth its time at present.
};

// Called on the engine's thread for each step or cancel, before the listeners hear of it.
using Observer = std::function<void(const EngineReport&)>;

}  // namespace lockstep
