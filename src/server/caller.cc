#include "server/caller.h"

#include <exception>
#include <utility>

namespace lockstep {
namespace {

HttpResponse WithCallerHeaders(HttpResponse response, const Caller& caller) {
  response.headers.emplace_back("x-request-id", caller.request_id);
  if (caller.error_style == ErrorStyle::kAnthropic) {
    response.headers.emplace_back("request-id", caller.request_id);
  }
  if (caller.report_load) {
    response.headers.emplace_back("endpoint-load-metrics", caller.report_load());
  }
  return response;
}

}  // namespace

void Caller::Send(HttpResponse response) const {
  responder->Send(WithCallerHeaders(std::move(response), *this));
}

void Caller::Open(HttpResponse head) const {
  responder->Open(WithCallerHeaders(std::move(head), *this));
}

void Caller::Reply(std::string json) const { Send({.body = std::move(json)}); }

void Caller::Fail(const ApiError& error, HttpHeaders headers) const {
  Send(ErrorResponse(error, error_style, std::move(headers)));
}

void Caller::Attempt(TaskQueue* queue, std::function<void()> answer) const {
  auto task = [caller = *this, answer = std::move(answer)] {
    try {
      answer();
    } catch (const std::exception& error) {
      caller.Fail(ToApiError(error));
    }
  };
  queue == nullptr ? task() : queue->Post(std::move(task), client);
}

HttpResponse ErrorResponse(const ApiError& error, ErrorStyle style, HttpHeaders headers) {
  if (error.status == 503) headers.emplace_back("retry-after", "5");
  return {.status = error.status, .headers = std::move(headers), .body = ErrorBody(error, style)};
}

}  // namespace lockstep
