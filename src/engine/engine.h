#pragma once

#include <memory>

#include "engine/engine_options.h"
#include "engine/input_queue.h"
#include "engine/observer.h"
#include "engine/request.h"
#include "executor/executor.h"
#include "text/vocabulary.h"

namespace lockstep {

// Serves requests on a thread of its own. Any thread may call it; calls apply between steps.
// Destroying it aborts the requests that are still open.
class Engine {
 public:
  // Borrows the executor and the vocabulary.
  Engine(Executor& executor, const Vocabulary& vocabulary, const EngineOptions& options,
         Observer observer = {});
  ~Engine();

  RequestLimits limits() const;

  // Throws what Validate throws, and then never calls `listener`.
  RequestId Submit(Request request, Listener listener);

  // Opens a resumable request, with `first` as its first chunk. For each chunk in turn `listener`
  // gets the updates of a request whose prompt is the kept context and the chunk's, with max_tokens
  // cut to the room that is left. The context keeps all but the last token of each such segment.
  // Throws what Validate and ValidateChunk throw, and then calls neither listener.
  RequestId Open(Request first, Listener listener, CloseListener on_close);

  // Queues a chunk, whose options hold for its segment alone. Its cache_key is not
  // used. Throws what ValidateChunk throws, and the request goes on.
  [[nodiscard]] AppendResult Append(RequestId id, Request chunk);

  // The request closes once the chunks that are queued have run.
  void EndInput(RequestId id);

  // Does nothing if the request has ended.
  void Cancel(RequestId id);

 private:
  class Thread;
  std::unique_ptr<Thread> thread_;
};

RequestLimits LimitsOf(const ExecutorInfo& info, const EngineOptions& options);

}  // namespace lockstep
