#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/input_queue.h"
#include "engine/request.h"
#include "harness/transcript.h"

namespace lockstep::test {

// A resumable request as its client sees it. It works out what each chunk should get from the rule
// for the kept context and from replies to fresh requests, and never from the engine under test.
struct Conversation {
  std::shared_ptr<InputQueue> input;
  CacheKey cache_key;
  int chunks_left = 0;
  std::vector<TokenId> kept;           // After all the chunks that have been sent.
  std::optional<CloseReason> closure;  // If one of them must be the last.
  bool ended = false;
  bool cancelled = false;
  Seconds last_heard{};

  // The fresh request that the next segment must equal. If there is no room its max_tokens is zero.
  Request Fresh(Request chunk, int max_model_len) const {
    chunk.prompt.tokens.insert(chunk.prompt.tokens.begin(), kept.begin(), kept.end());
    const int room = std::max(0, max_model_len - Count(chunk.prompt.tokens));
    chunk.stopping.max_tokens = std::min(chunk.stopping.max_tokens, room);
    chunk.cache_key = cache_key;
    return chunk;
  }

  void Follow(const Request& fresh, const Transcript& reply, int max_model_len) {
    kept = fresh.prompt.tokens;
    kept.insert(kept.end(), reply.tokens.begin(), reply.tokens.end());
    const FinishReason reason = reply.finish->reason;
    if (reason == FinishReason::kError) closure = CloseReason::kError;
    if (reason == FinishReason::kLength && Count(kept) >= max_model_len)
      closure = CloseReason::kLength;
    kept.pop_back();
  }
};

}  // namespace lockstep::test
