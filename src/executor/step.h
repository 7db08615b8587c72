#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/ids.h"
#include "cache/slots.h"
#include "draft/draft_stopper.h"
#include "ops/sample.h"
#include "sampling/sampling_rules.h"

// What the engine and its executor say to each other. Apart from an admission, nothing here grows
// with the length of a request.
namespace lockstep {

// With a grammar: the mask for the row of the last committed token, and one for each draft row.
using RowMasks = std::vector<std::shared_ptr<const TokenMask>>;

// All that the executor remembers of a request, sent when it starts or restarts.
struct AdmittedRequest {
  RequestId request{};
  std::vector<TokenId> tokens;  // The prompt, then the committed output.
  int prompt_length = 0;
  RowOptions options;
  std::vector<BlockTable> tables;  // One for each group of layers.
};

// What has happened to a remembered request since the executor last heard of it.
struct RequestUpdate {
  RequestId request{};
  std::vector<TokenId> committed;
  std::vector<BlockChange> changes;
  int blocks = 0;  // The length of each table, after the changes.
};

// Asks the neural drafter to continue a request, of which the model has computed all but the last
// token.
struct DraftRequest {
  RequestId request{};
  int count = 0;                          // At least 1. The request's tables cover that many more.
  std::optional<StateId> state;           // The model's recurrent state, if it has any.
  std::shared_ptr<const TokenMask> mask;  // If set, what a grammar allows as the first token.
};

// One request's rows in the model's run: committed tokens, and after its last one perhaps a draft.
struct StepSpan {
  RequestId request{};
  int start = 0;  // The position of the first row. All before it are in the cache.
  int committed_rows = 0;
  int first_sampled = 0;  // Rows from this position on are sampled, or within the prompt scored.
  // The draft is these tokens, or else up to `neural_rows` of what the drafter gives in this step.
  // The executor may verify only its beginning.
  std::vector<TokenId> draft;
  int neural_rows = 0;
  std::optional<StateUse> state;  // Set if the model has recurrent layers.
  RowMasks masks;
};

// One round trip to the device. Its parts are done in this order, and any may be empty.
struct Step {
  std::vector<StateReplay> replays;  // Of the drafts that the last run's commit accepted.

  bool release_all = false;
  std::vector<RequestId> released;  // The executor forgets these, if it knows them.
  std::vector<AdmittedRequest> admitted;
  std::vector<RequestUpdate> updates;

  std::vector<DraftRequest> drafts;
  std::optional<DraftPrices> draft_prices;  // If set, a draft ends where the drafter is unsure.

  std::vector<BlockTail> stale;  // As in Batch.
  std::vector<StepSpan> spans;
  // The spans have no masks yet. The engine works those out while the model's layers run.
  bool masks_follow = false;
};

// The masks of each span of a step that has `masks_follow` set. Where a span has some, draft rows
// beyond them yield no sample: the grammar has forbidden the draft there, or was too slow.
struct LateMasks {
  std::vector<RowMasks> spans;
};

struct StepResult {
  // For each DraftRequest: ids of the vocabulary, no more than it asked for, and perhaps none.
  std::vector<std::vector<TokenId>> drafts;
  std::vector<DraftRating> ratings;        // For each of those, if the step had `draft_prices`.
  std::optional<std::string> draft_error;  // The drafter failed, and the step went on without it.
  Seconds drafting_time{};

  // For each span, a sample for each sampled row. Their number tells how much of a draft was run.
  std::vector<std::vector<Sample>> samples;
};

}  // namespace lockstep
