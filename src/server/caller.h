#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "protocol/api_error.h"
#include "server/http/http.h"
#include "server/orca.h"
#include "server/task_queue.h"

namespace lockstep {

// Whoever waits for the answer to one request. Any thread may use a copy, and one of them answers.
struct Caller {
  std::string request_id;
  ClientId client{};
  std::int64_t body_bytes = 0;
  ErrorStyle error_style = ErrorStyle::kOpenAi;
  std::shared_ptr<HttpResponder> responder;
  LoadReporter report_load;  // Set if the request asked for the server's load.

  // These act like HttpResponder's, and add the headers that name the request and report the load.
  void Send(HttpResponse response) const;
  void Open(HttpResponse head) const;

  void Reply(std::string json) const;
  void Fail(const ApiError& error, HttpHeaders headers = {}) const;

  // Runs `answer` on `queue`, or at once if that is null. `answer` either responds, now or later,
  // or throws before it has used the responder; the client then gets that error.
  void Attempt(TaskQueue* queue, std::function<void()> answer) const;
};

// A response with status 503 also says when to try again.
HttpResponse ErrorResponse(const ApiError& error, ErrorStyle style, HttpHeaders headers = {});

}  // namespace lockstep
