#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/ids.h"
#include "engine/engine_core.h"
#include "engine/input_queue.h"
#include "engine/request.h"

namespace lockstep {

// Streaming input: requests that stay open, and answer each chunk of input with a segment.
//
// A segment is an ordinary request to the core, so it cannot differ from one. Its prompt is the
// kept context and then the chunk; what it leaves is its prompt and its output, less the last
// token. All that the core does differently is to park the cache between two segments.
//
// Engine thread only, between steps.
class ResumableRequests {
 public:
  // A request that has been parked for `timeout` expires. Borrows the core, and must outlive the
  // segments in it.
  ResumableRequests(EngineCore& core, int max_model_len, Seconds timeout);

  // `input` holds the first chunk. Each chunk has passed ValidateChunk. No live request has `id`.
  void Open(RequestId id, std::shared_ptr<InputQueue> input, Listener listener,
            CloseListener on_close, Seconds now);

  // Follows every change to the request's input.
  void Wake(RequestId id) { due_.push_back(id); }

  // Ends the request at once, if it is one of these.
  void Cancel(RequestId id);
  void CancelAll();

  // Starts the segments whose turn has come, and closes the requests that are over. Call it after
  // each step, after Wake, and at the deadline.
  void Advance(Seconds now);

  // When the next request expires, if any is parked.
  std::optional<Seconds> deadline() const;

 private:
  struct OpenRequest {
    std::shared_ptr<InputQueue> input;
    Listener listener;
    CloseListener on_close;
    CacheKey cache_key;            // The first chunk's.
    std::vector<TokenId> context;  // While a segment runs, with all of its output.
    bool running = false;
    std::optional<Seconds> parked_since;
    bool expired = false;
    std::optional<CloseReason> close_reason;  // Once it is known to be over.
  };

  void SettleDue(Seconds now);
  void Settle(RequestId id, Seconds now);
  void Start(RequestId id, OpenRequest& request, InputQueue::Chunk chunk, Seconds now);
  void Hear(RequestId id, OpenRequest& request, Update update);
  void Unpark(RequestId id, OpenRequest& request);
  void Close(RequestId id, std::vector<FinishReason> unrun = {});

  EngineCore* core_;
  int max_model_len_;
  Seconds timeout_;
  std::unordered_map<RequestId, OpenRequest> open_;
  std::set<std::pair<Seconds, RequestId>> parked_;  // By `parked_since`.
  std::vector<RequestId> due_;                      // These may have something to do.
};

}  // namespace lockstep
