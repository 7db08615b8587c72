#pragma once

#include <optional>

#include "engine/engine.h"
#include "protocol/api_error.h"
#include "server/backlog.h"
#include "server/task_queue.h"
#include "server/telemetry/metrics.h"
#include "server/telemetry/request_log.h"

namespace lockstep {

// What a call that generates borrows until it ends, or until `writers` stops.
struct CallServices {
  Engine& engine;
  TaskQueue& writers;  // Where replies are serialised.
  Metrics& metrics;
  Backlog& backlog;
  const Executor& executor;  // Only for its health.
  const RequestLog& request_log;

  // The error that the client gets if `update` ends its request with one. Its status is 503 if the
  // executor has given up, since another server may do better.
  std::optional<ApiError> FailureIn(const Update& update) const {
    if (!update.finish || update.finish->reason != FinishReason::kError) return std::nullopt;
    ApiError error = ToApiError(*update.finish);
    if (executor.health().state == ExecutorHealth::State::kFailed) error.status = 503;
    return error;
  }
};

}  // namespace lockstep
