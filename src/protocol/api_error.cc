#include "protocol/api_error.h"

#include "base/log.h"
#include "protocol/replies/json_writer.h"

namespace lockstep {
namespace {

const char* ErrorType(int status) {
  if (status == 403) return "PermissionDeniedError";
  if (status == 404) return "NotFoundError";
  if (status == 503) return "ServiceUnavailableError";
  return status < 500 ? "BadRequestError" : "InternalServerError";
}

const char* AnthropicTypeOf(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 404) return "not_found_error";
  if (status == 413) return "request_too_large";
  if (status == 503) return "overloaded_error";
  return status < 500 ? "invalid_request_error" : "api_error";
}

std::string AnthropicErrorBody(const ApiError& error) {
  // Anthropic's words for an overflow, beside vLLM's.
  const char* opening = error.param == "input_tokens" ? "The prompt is too long. " : "";
  return WriteObject([&](JsonWriter& json) {
    json.Key("type").String("error");
    json.Key("error").Object([&] {
      json.Key("type").String(AnthropicTypeOf(error.status));
      json.Key("message").String(opening + error.message);
    });
  });
}

}  // namespace

ApiError ToApiError(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const RequestError*>(&exception)) {
    const bool not_found = dynamic_cast<const NotFoundError*>(error) != nullptr;
    return {not_found ? 404 : 400, error->what(), error->field()};
  }
  if (dynamic_cast<const OverloadedError*>(&exception) != nullptr) return {503, exception.what()};
  if (dynamic_cast<const Error*>(&exception) != nullptr) return {400, exception.what()};
  LogError("A request failed: {}", exception.what());
  return {500, "The server failed on this request; its log has the cause."};
}

ApiError ToApiError(const Finish& finish) {
  if (!finish.dead_end) return {500, finish.error};
  return {400, finish.error +
                   " Loosen the constraint, `allowed_token_ids`, `bad_words` or `min_tokens`."};
}

std::string ErrorBody(const ApiError& error, ErrorStyle style) {
  if (style == ErrorStyle::kAnthropic) return AnthropicErrorBody(error);
  if (error.status == 401) return R"({"error":"Unauthorized"})";  // As in vLLM.
  return WriteObject([&](JsonWriter& json) {
    json.Key("error").Object([&] {
      json.Key("message").String(error.message);
      json.Key("type").String(ErrorType(error.status));
      json.Key("param");
      error.param.empty() ? json.Null() : json.String(error.param);
      json.Key("code").Int(error.status);
    });
  });
}

}  // namespace lockstep
