#pragma once

#include <memory>

#include "engine/engine_options.h"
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

  // Does nothing if the request has ended.
  void Cancel(RequestId id);

 private:
  class Thread;
  std::unique_ptr<Thread> thread_;
};

}  // namespace lockstep
