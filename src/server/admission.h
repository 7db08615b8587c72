#pragma once

#include <memory>

#include "protocol/api_error.h"
#include "server/backlog.h"
#include "server/request_memory.h"

namespace lockstep {

// Decides whether the server has room for more work from a client. Any thread.
class Admission {
 public:
  // Borrows `backlog`.
  Admission(const Backlog& backlog, int clients)
      : backlog_(backlog),
        memory_(std::make_shared<RequestMemory>(backlog.options().max_bytes.value(), clients)) {}

  RequestMemory& memory() const { return *memory_; }

  // Throws OverloadedError if the queue is full, unless other clients are the ones who fill it.
  void CheckQueue(ClientId client) const {
    if (!backlog_.full() || memory_->HoldsLittle(client)) return;
    throw OverloadedError("The queue is full (--max-num-queued-reqs). Try again.");
  }

 private:
  const Backlog& backlog_;
  std::shared_ptr<RequestMemory> memory_;
};

}  // namespace lockstep
