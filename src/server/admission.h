#pragma once

#include <memory>

#include "protocol/api_error.h"
#include "server/backlog.h"
#include "server/request_memory.h"
#include "server/telemetry/metrics.h"

namespace lockstep {

// Decides whether the server has room for more work from a client. Any thread.
class Admission {
 public:
  // Borrows `backlog` and `metrics`.
  Admission(const Backlog& backlog, Metrics& metrics, int clients)
      : backlog_(backlog),
        metrics_(metrics),
        memory_(std::make_shared<RequestMemory>(backlog.options().max_bytes.value(), clients)) {}

  RequestMemory& memory() const { return *memory_; }

  // Throws OverloadedError if the queue is full, unless other clients are the ones who fill it.
  void CheckQueue(ClientId client) const {
    const bool by_requests = backlog_.full();
    if ((!by_requests && !backlog_.full_of_tokens()) || memory_->HoldsLittle(client)) return;
    metrics_.RecordRejection(by_requests ? QueueLimit::kRequests : QueueLimit::kTokens);
    throw OverloadedError("The queue is full ({}). Try again.",
                          by_requests ? "--max-num-queued-reqs" : "--max-num-queued-tokens");
  }

 private:
  const Backlog& backlog_;
  Metrics& metrics_;
  std::shared_ptr<RequestMemory> memory_;
};

}  // namespace lockstep
