#include "server/router.h"

#include <algorithm>
#include <ctime>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "base/log.h"
#include "base/system.h"
#include "protocol/chat_completions.h"
#include "protocol/completions.h"
#include "protocol/json_writer.h"
#include "protocol/messages/messages.h"
#include "protocol/model_routes.h"
#include "protocol/request_id.h"
#include "protocol/request_limits.h"
#include "protocol/responses/responses.h"
#include "server/generation_call.h"
#include "server/openapi.h"
#include "server/route_pattern.h"
#include "server/web_page.h"

namespace lockstep {
namespace {

// Several even on a small machine, so that one huge prompt does not hold up the requests after it.
int ReaderThreads() { return std::clamp(UsableCores() / 2, 4, 16); }

// They mostly sleep. With many, a cached grammar does not queue behind slow ones.
constexpr int kCompilerThreads = 32;

// SageMaker's one route for all requests.
Generation ReadInvocation(const Field& body, std::string_view id, const ApiContext& context) {
  return (body["messages"] ? ReadChatCompletion : ReadCompletion)(body, id, context);
}

ErrorStyle ErrorStyleOf(std::string_view path) {
  return path.starts_with("/v1/messages") ? ErrorStyle::kAnthropic : ErrorStyle::kOpenAi;
}

}  // namespace

Router::Router(const RouterOptions& options, const ApiContext& context,
               const CallServices& services)
    : context_(context),
      services_(services),
      keys_(options.api_keys),
      responses_(std::make_shared<ResponseStore>(
          context.options.store_responses ? limit::kStoredBytes : 0)),
      resumables_(context, services, compilers_),
      compilers_(kCompilerThreads),
      readers_(ReaderThreads()) {
  const auto version = [&](JsonWriter& json) { json.Key("version").String(options.version); };
  const auto scrape = [this](const Call& call) {
    services_.metrics.Record(services_.executor.health());
    call.caller.Send({.content_type = "text/plain; version=0.0.4; charset=utf-8",
                      .body = services_.metrics.Render()});
  };
  const auto health = [this](const Call& call) { AnswerHealth(call); };
  const auto respond = [this](const Field& body, std::string_view id, const ApiContext& served) {
    return ReadResponses(body, id, served, responses_);
  };
  const auto stored = [this](const Call& call) { AnswerStoredResponse(call); };
  const std::int64_t created = std::time(nullptr);
  const auto model = [this, created](const Call& call) {
    call.caller.Reply(DescribeModel(call.parameter, created, context_));
  };
  const auto tokenizer = [this](const Call& call) {
    call.caller.Reply(DescribeTokenizer(context_));
  };
  const auto load = [this](const Call& call) {
    call.caller.Reply(fmt::format(R"({{"server_load":{}}})", services_.backlog.size()));
  };
  const auto reset = [this](const Call& call) { ResetPrefixCache(call); };
  const auto append = [this](const Call& call) {
    resumables_.Append(call.parameter, Field(*ParseBody(call.body)), call.caller);
  };
  // openapi.json describes each of these.
  routes_ = {
      {"/v1/completions", Generating(ReadCompletion, /*may_resume=*/true)},
      {"/v1/completions/{id}/input", {{"POST"}, &readers_, append}},
      {"/v1/chat/completions", Generating(ReadChatCompletion)},
      {"/v1/responses", Generating(respond)},
      {"/v1/responses/{id}", {{"GET", "DELETE"}, &readers_, stored}},
      {"/v1/messages", Generating(ReadMessages)},
      {"/v1/messages/count_tokens", Replying(CountMessageTokens)},
      {"/invocations", Generating(ReadInvocation)},
      {"/v1/models", Constant(ListModels(created, context))},
      {"/v1/models/{id}", {{"GET"}, nullptr, model}},
      {"/tokenize", Replying(Tokenize)},
      {"/detokenize", Replying(Detokenize)},
      {"/tokenizer_info", {{"GET"}, &readers_, tokenizer}},
      {"/reset_prefix_cache", {{"POST"}, nullptr, reset}},
      {"/load", {{"GET"}, nullptr, load}},
      {"/openapi.json", Constant(std::string(OpenApiDocument()))},
      {"/health", {{"GET"}, nullptr, health}},
      {"/ping", {{"GET", "POST"}, nullptr, health}},
      {"/version", Constant(WriteObject(version))},
      {"/metrics", {{"GET"}, &services_.writers, scrape}},
      {"/", {{"GET"}, nullptr, AnswerPage}},
      {"/page/{name}", {{"GET"}, nullptr, AnswerPage}},
  };
}

Router::Routes::const_iterator Router::Find(std::string_view path) const {
  return std::ranges::find_if(
      routes_, [&](const auto& entry) { return MatchRoute(entry.first, path).has_value(); });
}

Router::Route Router::Constant(std::string body) {
  return {
      {"GET"}, nullptr, [body = std::move(body)](const Call& call) { call.caller.Reply(body); }};
}

Router::Route Router::Replying(JsonRoute reply) {
  return {{"POST"}, &readers_, [this, reply](const Call& call) {
            call.caller.Reply(reply(Field(*ParseBody(call.body)), context_));
          }};
}

Router::Route Router::Generating(GenerationRoute read, bool may_resume) {
  return {{"POST"}, &readers_, [this, read = std::move(read), may_resume](const Call& call) {
            Generate(call, read, may_resume);
          }};
}

void Router::Generate(const Call& call, const GenerationRoute& read, bool may_resume) {
  const Caller& caller = call.caller;
  if (services_.backlog.full()) {
    return caller.Fail({503, "The queue is full (--max-num-queued-reqs). Try again."});
  }
  const int resets = cache_resets_;
  const std::string epoch = resets > 0 ? fmt::format("{}:", resets) : "";
  const auto parsed = ParseBody(call.body);
  const Field body(*parsed);
  if (may_resume && IsResumable(body)) return resumables_.Open(body, epoch, caller);

  const auto generation = std::make_shared<Generation>(read(body, caller.request_id, context_));
  for (Request& choice : generation->choices) choice.cache_salt.insert(0, epoch);
  services_.request_log.Record(caller.request_id, generation->choices);
  caller.Attempt(generation->start_grammar ? &compilers_ : nullptr, [this, generation, caller] {
    generation->Constrain();
    StartGeneration(std::move(*generation), caller, services_);
  });
}

void Router::AnswerPage(const Call& call) {
  std::optional<HttpResponse> file =
      PageFile(call.parameter.empty() ? "index.html" : call.parameter);
  if (!file) throw NotFoundError("", "The page has no file {}.", Quote(call.parameter));
  call.caller.Send(std::move(*file));
}

void Router::AnswerStoredResponse(const Call& call) {
  call.caller.Reply(call.method == "DELETE" ? DeleteResponse(call.parameter, *responses_)
                                            : responses_->Get(call.parameter, "response_id")->body);
}

// Later requests get another salt, so they miss all that is cached, which then ages out.
void Router::ResetPrefixCache(const Call& call) {
  if (!context_.options.development) {
    throw NotFoundError("", "/reset_prefix_cache needs VLLM_SERVER_DEV_MODE=1.");
  }
  ++cache_resets_;
  call.caller.Send({.content_type = "text/plain"});
}

void Router::AnswerHealth(const Call& call) {
  if (const auto health = services_.executor.health();
      health.state != ExecutorHealth::State::kReady) {
    const bool recovering = health.state == ExecutorHealth::State::kRecovering;
    return call.caller.Fail(
        {503, (recovering ? "The workers are restarting. " : "") + health.reason});
  }
  const std::optional<Seconds> stall = services_.backlog.Stall();
  const bool was_stalled = std::exchange(stalled_, stall.has_value());
  if (!stall) {
    return call.caller.Send({.content_type = "text/plain"});
  }
  const ApiError error{
      503, fmt::format("The engine has work, and has finished no step for {:.0f} s, which is "
                       "beyond --stall-timeout.",
                       stall->count())};
  if (!was_stalled) LogError("{}", error.message);
  call.caller.Fail(error);
}

// vLLM leaves /invocations open, and with it the model. Anthropic's clients send x-api-key.
bool Router::Admit(const HttpRequest& request) const {
  if (!request.path.starts_with("/v1") && request.path != "/invocations") return true;
  return keys_.Admit(request.Header("authorization")) ||
         keys_.Admit(fmt::format("Bearer {}", request.Header("x-api-key")));
}

void Router::Handle(HttpRequest request, std::shared_ptr<HttpResponder> responder) {
  const Caller caller{.request_id = MakeRequestId(request.Header("x-request-id")),
                      .error_style = ErrorStyleOf(request.path),
                      .responder = std::move(responder)};
  if (!Admit(request)) {
    return caller.Fail({401, "The API key is missing or wrong."}, {{"www-authenticate", "Bearer"}});
  }
  const auto found = Find(request.path);
  if (found == routes_.end()) {
    return caller.Fail({404, fmt::format("There is no route {}.", Quote(request.path))});
  }
  const Route& route = found->second;
  if (std::ranges::count(route.methods, request.method) == 0) {
    const std::string allowed = fmt::format("{}", fmt::join(route.methods, ", "));
    return caller.Fail({405, fmt::format("{} takes only {}.", found->first, allowed)},
                       {{"allow", allowed}});
  }
  Call call{.caller = caller,
            .method = std::move(request.method),
            .parameter = *MatchRoute(found->first, request.path),
            .body = std::move(request.body)};
  caller.Attempt(route.queue, [&route, call = std::move(call)] { route.answer(call); });
}

HttpResponse Router::Refuse(const HttpRequest& request, int status, std::string_view message) {
  return ErrorResponse({status, std::string(message)}, ErrorStyleOf(request.path));
}

void Router::Record(const HttpAccess& access) {
  const std::string_view path = access.target.substr(0, access.target.find('?'));
  const bool usual = access.method == "GET" || access.method == "POST" || access.method == "DELETE";
  const auto found = Find(path);
  services_.metrics.RecordHttp(found == routes_.end() ? "none" : found->first,
                               usual ? access.method : "other", access.status);
}

}  // namespace lockstep
