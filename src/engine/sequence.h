#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/ids.h"
#include "cache/cache_manager.h"
#include "engine/drafting_state.h"
#include "engine/grammar_tracker.h"
#include "engine/reply.h"
#include "engine/request.h"

namespace lockstep {

// When things happened to a request, for metrics.
struct Timeline {
  Seconds arrived{};
  std::optional<Seconds> first_scheduled;
  std::optional<Seconds> first_token;
  Seconds last_token{};
};

// A live request. Only `reply` and `grammar` decide what its client gets; the rest decides how
// soon.
struct Sequence {
  RequestId id{};
  Reply reply;
  Listener listener;
  std::string cache_namespace;  // See NamespaceOf.
  std::vector<MediaItem> media;
  SequenceCache cache;
  bool resumable = false;  // It is a segment: it may find a parked cache, and leaves one.

  // The parties among which slots are shared out. See SlotShares.
  ClientId client{};
  std::int64_t group = 0;

  // The order of the scheduler's queues: by priority, then by arrival.
  std::int64_t priority = 0;
  std::int64_t ticket = 0;
  int longest_chunk = std::numeric_limits<int>::max();  // See ShortenSpans.

  std::optional<GrammarTracker> grammar;
  bool awaiting_mask = false;  // Its mask is late, so it gains nothing from this step.
  bool mask_follows = false;   // This step was planned without its mask, which is yet to come.

  DraftingState drafting;
  Usage usage;
  Timeline timeline;

  auto rank() const { return std::pair(priority, ticket); }

  // Its grammar, if it has one and the mask of its next token may be read.
  const GrammarTracker* known_grammar() const {
    return grammar && !awaiting_mask && !mask_follows ? &*grammar : nullptr;
  }

  // Committed tokens that the model has yet to see. At least one.
  int uncomputed() const { return Count(reply.tokens()) - cache.length(); }
  bool decoding() const { return uncomputed() == 1 && reply.output_length() > 0; }

  // Whether another segment may follow this one, which has ended.
  bool parks() const {
    const FinishReason reason = reply.finish()->reason;
    return resumable && reason != FinishReason::kAbort && reason != FinishReason::kError;
  }
};

}  // namespace lockstep
