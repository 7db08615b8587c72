#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "protocol/responses/background_response.h"
#include "server/caller.h"
#include "server/clients.h"
#include "server/request_memory.h"
#include "server/task_queue.h"

namespace lockstep {

// Runs responses that no connection waits for, and streams their events to those who ask. They pass
// the same admission as other requests, and what they hold counts towards `memory`. Any thread.
//
// The methods are answers, as Caller::Attempt takes them.
class BackgroundCalls {
 public:
  // Borrows all three.
  BackgroundCalls(const std::vector<Client>& clients, RequestMemory& memory, TaskQueue& writers)
      : clients_(clients), memory_(memory), writers_(writers) {}
  BackgroundCalls(const BackgroundCalls&) = delete;
  BackgroundCalls& operator=(const BackgroundCalls&) = delete;
  // Cancels the responses that are running, so the engine must still exist.
  ~BackgroundCalls();

  // Has `generate` start the generation for a caller that stands for `response`. Then answers with
  // the queued response, or with its events.
  void Start(const std::shared_ptr<BackgroundResponse>& response, const Caller& caller,
             const std::function<void(const Caller&)>& generate);

  // GET /v1/responses/{id}, whose `query` may ask for the events after some sequence number.
  void Retrieve(std::string_view id, std::string_view query, const Caller& caller);

 private:
  void Stream(std::string_view id, std::int64_t first_event, const Caller& caller);

  const std::vector<Client>& clients_;
  RequestMemory& memory_;
  TaskQueue& writers_;
};

}  // namespace lockstep
