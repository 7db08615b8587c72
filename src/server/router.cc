#include "server/router.h"

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <utility>

#include <fmt/format.h>

#include "base/log.h"
#include "base/system.h"
#include "protocol/chat_completions.h"
#include "protocol/completions.h"
#include "protocol/json_writer.h"
#include "protocol/model_routes.h"
#include "protocol/request_id.h"
#include "server/route_pattern.h"

namespace lockstep {
namespace {

// Several even on a small machine, so that one huge prompt does not hold up the requests after it.
int ReaderThreads() { return std::clamp(UsableCores() / 2, 4, 16); }

// They mostly sleep. With many, a cached grammar does not queue behind slow ones.
constexpr int kCompilerThreads = 32;

}  // namespace

Router::Router(const RouterOptions& options, const ApiContext& context,
               const CallServices& services)
    : context_(context),
      services_(services),
      keys_(options.api_keys),
      access_log_(options.access_log),
      compilers_(kCompilerThreads),
      readers_(ReaderThreads()) {
  const auto version = [&](JsonWriter& json) { json.Key("version").String(options.version); };
  const auto scrape = [this](const Call& call) {
    call.responder->Send({.content_type = "text/plain; version=0.0.4; charset=utf-8",
                          .headers = call.headers(),
                          .body = services_.metrics.Render()});
  };
  const auto health = [this](const Call& call) { AnswerHealth(call); };
  routes_ = {
      {"/v1/completions", Generating(ReadCompletion)},
      {"/v1/chat/completions", Generating(ReadChatCompletion)},
      {"/v1/models", Constant(ListModels(std::time(nullptr), context))},
      {"/tokenize", Replying(Tokenize)},
      {"/detokenize", Replying(Detokenize)},
      {"/health", {{"GET"}, nullptr, health}},
      {"/ping", {{"GET", "POST"}, nullptr, health}},
      {"/version", Constant(WriteObject(version))},
      {"/metrics", {{"GET"}, &services_.writers, scrape}},
  };
}

Router::Routes::const_iterator Router::Find(std::string_view path) const {
  return std::ranges::find_if(
      routes_, [&](const auto& entry) { return MatchRoute(entry.first, path).has_value(); });
}

Router::Route Router::Constant(std::string body) {
  return {{"GET"}, nullptr, [body = std::move(body)](const Call& call) {
            call.responder->Send({.headers = call.headers(), .body = body});
          }};
}

Router::Route Router::Replying(JsonRoute reply) {
  return {{"POST"}, &readers_, [this, reply](const Call& call) {
            call.responder->Send(
                {.headers = call.headers(), .body = reply(Field(*ParseBody(call.body)), context_)});
          }};
}

Router::Route Router::Generating(GenerationRoute read) {
  return {{"POST"}, &readers_, [this, read](const Call& call) {
            if (services_.backlog.full()) {
              const ApiError error{503, "The queue is full (--max-num-queued-reqs). Try again."};
              return call.responder->Send(ErrorResponse(error, call.headers()));
            }
            Generation generation = read(Field(*ParseBody(call.body)), call.id, context_);
            if (generation.start_grammar) return Constrain(std::move(generation), call);
            StartGeneration(std::move(generation), call.responder, call.headers(), services_);
          }};
}

void Router::AnswerHealth(const Call& call) {
  const std::optional<Seconds> stall = services_.backlog.Stall();
  const bool was_stalled = std::exchange(stalled_, stall.has_value());
  if (!stall) {
    return call.responder->Send({.content_type = "text/plain", .headers = call.headers()});
  }
  const ApiError error{
      503, fmt::format("The engine has work, and has finished no step for {:.0f} s, which is "
                       "beyond --stall-timeout.",
                       stall->count())};
  if (!was_stalled) LogError("{}", error.message);
  call.responder->Send(ErrorResponse(error, call.headers()));
}

void Router::Constrain(Generation generation, const Call& call) {
  compilers_.Post([this, waiting = std::make_shared<Generation>(std::move(generation)),
                   responder = call.responder, headers = call.headers()] {
    try {
      waiting->Constrain();
      StartGeneration(std::move(*waiting), responder, headers, services_);
    } catch (const std::exception& error) {
      responder->Send(ErrorResponse(ToApiError(error), headers));
    }
  });
}

void Router::Handle(HttpRequest request, std::shared_ptr<HttpResponder> responder) {
  Call call{MakeRequestId(request.Header("x-request-id")), std::move(request.body),
            std::move(responder)};
  HttpHeaders headers = call.headers();
  if (request.path.starts_with("/v1") && !keys_.Admit(request.Header("authorization"))) {
    headers.emplace_back("www-authenticate", "Bearer");
    return call.responder->Send(
        {.status = 401, .headers = std::move(headers), .body = R"({"error":"Unauthorized"})"});
  }
  const auto found = Find(request.path);
  if (found == routes_.end()) {
    const ApiError error{404, fmt::format("There is no route {}.", Quote(request.path))};
    return call.responder->Send(ErrorResponse(error, std::move(headers)));
  }
  const Route& route = found->second;
  if (std::ranges::count(route.methods, request.method) == 0) {
    const std::string allowed = fmt::format("{}", fmt::join(route.methods, ", "));
    headers.emplace_back("allow", allowed);
    const ApiError error{405, fmt::format("{} takes only {}.", request.path, allowed)};
    return call.responder->Send(ErrorResponse(error, std::move(headers)));
  }
  call.parameter = *MatchRoute(found->first, request.path);
  auto task = [&route, call = std::move(call)] {
    try {
      route.answer(call);
    } catch (const std::exception& error) {
      call.responder->Send(ErrorResponse(ToApiError(error), call.headers()));
    }
  };
  route.queue == nullptr ? task() : route.queue->Post(std::move(task));
}

HttpResponse Router::Refuse(int status, std::string_view message) {
  return ErrorResponse({status, std::string(message)}, {});
}

void Router::Record(const HttpAccess& access) {
  const std::string_view path = access.target.substr(0, access.target.find('?'));
  const bool usual = access.method == "GET" || access.method == "POST";
  const auto found = Find(path);
  services_.metrics.RecordHttp(found == routes_.end() ? "none" : found->first,
                               usual ? access.method : "other", access.status);
  if (!access_log_) return;
  // Not through Log: parsers of access logs expect uvicorn's line, with nothing in front.
  constexpr std::size_t kMaxTarget = 512;
  const std::string line = fmt::format("INFO:     {} - \"{} {} {}\" {} {}\n", access.peer,
                                       access.method.substr(0, kMaxTarget),
                                       EscapeControls(access.target.substr(0, kMaxTarget)),
                                       access.protocol, access.status, access.reason);
  std::fputs(line.c_str(), stderr);
}

}  // namespace lockstep
