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
#include "draft/acceptance.h"
#include "draft/track_record.h"
#include "engine/grammar_tracker.h"
#include "engine/reply.h"
#include "engine/request.h"

namespace lockstep {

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
  bool awaiting_mask = false;  // Of this step, since its mask is late.

  int max_drafts = 0;
  std::vector<TokenId> prediction;
  std::vector<AcceptanceRates> lookup_acceptance;
  AcceptanceRates model_acceptance = TrackRecord::ForNewRequest();
  int seen_by_drafter = 0;
  int probe_calls = 0;  // What is left of a probe that has been paid for.

  Usage usage;
  Seconds arrived{};
  std::optional<Seconds> first_scheduled;
  std::optional<Seconds> first_token;
  Seconds last_token{};

  auto rank() const { return std::pair(priority, ticket); }

  // Committed tokens that the model has yet to see. At least one.
  int uncomputed() const { return Count(reply.tokens()) - cache.length(); }
  bool decoding() const { return uncomputed() == 1 && reply.output_length() > 0; }

  // For one that has ended: whether another segment may follow.
  bool parks() const {
    const FinishReason reason = reply.finish()->reason;
    return resumable && (reason == FinishReason::kStop || reason == FinishReason::kLength);
  }
};

}  // namespace lockstep
