#pragma once

#include <memory>

#include "engine/engine.h"
#include "protocol/api_error.h"
#include "protocol/generation.h"
#include "server/backlog.h"
#include "server/http.h"
#include "server/metrics.h"
#include "server/request_log.h"
#include "server/task_queue.h"

namespace lockstep {

// What a call borrows until it ends, or until `writers` stops.
struct CallServices {
  Engine& engine;
  TaskQueue& writers;  // Where replies are serialised.
  Metrics& metrics;
  Backlog& backlog;
  const Executor& executor;  // Only for its health.
  const RequestLog& request_log;
};

// Submits the choices and returns; the reply goes to `responder` as it comes, with `headers`. If
// the client leaves or one choice fails, all of them are cancelled.
void StartGeneration(Generation generation, std::shared_ptr<HttpResponder> responder,
                     HttpHeaders headers, const CallServices& services);

// A 503 if the executor has given up, since another server may do better.
ApiError ToApiError(const Finish& finish, const ExecutorHealth& health);

// A 503 also says when to try again.
HttpResponse ErrorResponse(const ApiError& error, HttpHeaders headers,
                           ErrorStyle style = ErrorStyle::kOpenAi);

}  // namespace lockstep
