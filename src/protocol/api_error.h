#pragma once

#include <exception>
#include <string>

#include "base/error.h"
#include "engine/request.h"

namespace lockstep {

// A request for something that is not served here.
class NotFoundError : public RequestError {
 public:
  using RequestError::RequestError;
};

// The server has no room for a request at present.
class OverloadedError : public Error {
 public:
  using Error::Error;
};

// A failure, as the client is told of it.
struct ApiError {
  int status = 400;
  std::string message;
  std::string param;  // The field at fault, if one is.
};

// An OverloadedError is a 503, and any other Error the client's mistake. All other exceptions are
// ours, and are logged.
ApiError ToApiError(const std::exception& exception);
// The error of a reply that ended with FinishReason::kError.
ApiError ToApiError(const Finish& finish);

enum class ErrorStyle {
  kOpenAi,     // {"error": {"message", "type", "param", "code"}}
  kAnthropic,  // {"type": "error", "error": {"type", "message"}}
};

std::string ErrorBody(const ApiError& error, ErrorStyle style = ErrorStyle::kOpenAi);

}  // namespace lockstep
