#include "server/router.h"

#include <algorithm>
#include <ctime>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "protocol/messages/messages.h"
#include "protocol/openai/chat_completions.h"
#include "protocol/openai/completions.h"
#include "protocol/openai/model_routes.h"
#include "protocol/openai/token_generation.h"
#include "protocol/replies/json_writer.h"
#include "protocol/replies/request_id.h"
#include "protocol/responses/responses.h"
#include "server/generation_call.h"
#include "server/http/route_pattern.h"
#include "server/openapi.h"
#include "server/telemetry/server_info.h"
#include "server/web_page.h"
#include "server/whole_reply.h"

namespace lockstep {
namespace {

// SageMaker's one route for all requests.
Generation ReadInvocation(const Field& body, std::string_view id, const ApiContext& context) {
  return (body["messages"] ? ReadChatCompletion : ReadCompletion)(body, id, context);
}

ErrorStyle ErrorStyleOf(std::string_view path) {
  return path.starts_with("/v1/messages") ? ErrorStyle::kAnthropic : ErrorStyle::kOpenAi;
}

void RequireDevelopment(const char* route, const ApiContext& context) {
  if (context.options.development) return;
  throw NotFoundError("", "{} needs VLLM_SERVER_DEV_MODE=1.", route);
}

}  // namespace

Router::Router(const RouterOptions& options, const ApiContext& context,
               const CallServices& services)
    : services_(services),
      keys_(options.api_keys),
      admission_(services.backlog, services.metrics, keys_.clients()),
      clients_(MakeClients(keys_.clients(), context, admission_.memory())),
      probes_(services),
      resumables_(services, admission_, compilers_),
      background_(clients_, admission_.memory(), services.writers),
      compilers_(admission_.memory()) {
  const auto version = [&](JsonWriter& json) { json.Key("version").String(options.version); };
  const auto scrape = [this](const Call& call) { AnswerMetrics(call.caller); };
  const auto health = [this](const Call& call) { probes_.AnswerReadiness(call.caller); };
  const auto runs = [this](const Call& call) { probes_.AnswerGeneration(call.query, call.caller); };
  const auto info = [settings = options.settings, release = options.version](const Call& call) {
    RequireDevelopment("/server_info", call.client.context);
    call.caller.Reply(DescribeServer(settings, release, call.query));
  };
  const auto live = [this](const Call& call) { probes_.AnswerLiveness(call.caller); };
  const auto batch = [this](const Call& call) { GenerateBatch(call); };
  const auto stored = [this](const Call& call) { AnswerStoredResponse(call); };
  const auto cancel = [this](const Call& call) { AnswerCancel(call); };
  const auto compact = [](const Call& /*call*/) { RefuseCompaction(); };
  const std::int64_t created = std::time(nullptr);
  const auto model = [created](const Call& call) {
    call.caller.Reply(DescribeModel(call.parameter, created, call.client.context));
  };
  const auto tokenizer = [](const Call& call) {
    call.caller.Reply(DescribeTokenizer(call.client.context));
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
      {"/v1/completions/{id}/input", {{"POST"}, Thread::kReader, append}},
      {"/v1/chat/completions", Generating(ReadChatCompletion)},
      {"/v1/chat/completions/batch", {{"POST"}, Thread::kReader, batch}},
      {"/v1/responses", Recalling(&Router::Respond)},
      {"/v1/responses/input_tokens", Recalling(&Router::CountInputTokens)},
      {"/v1/responses/compact", {{"POST"}, Thread::kIo, compact}},
      {"/v1/responses/{id}/cancel", {{"POST"}, Thread::kReader, cancel}},
      {"/v1/responses/{id}", {{"GET", "DELETE"}, Thread::kReader, stored}},
      {"/v1/messages", Generating(ReadMessages)},
      {"/v1/messages/count_tokens", Replying(CountMessageTokens)},
      {"/invocations", Generating(ReadInvocation)},
      {"/inference/v1/generate", Generating(ReadTokenGeneration)},
      {"/v1/models", Constant(ListModels(created, context))},
      {"/v1/models/{id}", {{"GET"}, Thread::kIo, model}},
      {"/tokenize", Replying(Tokenize)},
      {"/detokenize", Replying(Detokenize)},
      {"/tokenizer_info", {{"GET"}, Thread::kReader, tokenizer}},
      {"/reset_prefix_cache", {{"POST"}, Thread::kIo, reset}},
      {"/server_info", {{"GET"}, Thread::kIo, info}},
      {"/load", {{"GET"}, Thread::kIo, load}},
      {"/openapi.json", Constant(std::string(OpenApiDocument()))},
      {"/health", Public({{"GET"}, Thread::kIo, health})},
      {"/health_generate", Public({{"GET"}, Thread::kIo, runs})},
      {"/ping", Public({{"GET", "POST"}, Thread::kIo, health})},
      {"/live", Public({{"GET"}, Thread::kIo, live})},
      {"/version", Constant(WriteObject(version))},
      {"/metrics", Public({{"GET"}, Thread::kIo, scrape})},
      {"/", Public({{"GET"}, Thread::kIo, AnswerPage})},
      {"/page/{name}", Public({{"GET"}, Thread::kIo, AnswerPage})},
  };
}

Router::Routes::const_iterator Router::Find(std::string_view path) const {
  return std::ranges::find_if(
      routes_, [&](const auto& entry) { return MatchRoute(entry.first, path).has_value(); });
}

Router::Route Router::Constant(std::string body) {
  return {{"GET"}, Thread::kIo, [body = std::move(body)](const Call& call) {
            call.caller.Reply(body);
          }};
}

Router::Route Router::Public(Route route) {
  route.needs_key = false;
  return route;
}

Router::Route Router::Replying(JsonRoute reply) {
  return {{"POST"}, Thread::kReader, [this, reply = std::move(reply)](const Call& call) {
            Reply(reply(Field(*ParseBody(call.body)), call.client.context), call.caller);
          }};
}

Router::Route Router::Generating(GenerationRoute read, bool may_resume) {
  return {{"POST"}, Thread::kReader, [this, read, may_resume](const Call& call) {
            admission_.CheckQueue(call.caller.client);
            const auto parsed = ParseBody(call.body);
            const Field body(*parsed);
            const ApiContext& context = call.client.context;
            if (may_resume && IsResumable(body)) {
              return resumables_.Open(body, cache_resets_.load(), call.caller, context);
            }
            Generate(read(body, call.caller.request_id, context), call.caller);
          }};
}

Router::Route Router::Recalling(HistoryRoute answer) {
  return {{"POST"}, Thread::kReader, [this, answer](const Call& call) {
            AnswerWithHistory(call, answer, readers_.For(call.body.size()));
          }};
}

// A short body can continue a long stored conversation, so the readers are chosen by the size of
// both.
void Router::AnswerWithHistory(const Call& call, HistoryRoute answer, const TaskQueue& readers) {
  const auto parsed = ParseBody(call.body);
  const Field body(*parsed);
  const auto previous = body["previous_response_id"].String().value_or("");
  TaskQueue& fitting = readers_.For(call.body.size() + call.client.responses->BytesOf(previous));
  if (&fitting == &readers) return (this->*answer)(call, body);
  call.caller.Attempt(&fitting,
                      [this, call, answer, &fitting] { AnswerWithHistory(call, answer, fitting); });
}

void Router::Respond(const Call& call, const Field& body) try {
  admission_.CheckQueue(call.caller.client);
  ResponsesRequest request =
      ReadResponses(body, call.caller.request_id, call.client.context, call.client.responses);
  const auto generate = [&](const Caller& caller) {
    Generate(std::move(request.generation), caller);
  };
  request.background ? background_.Start(request.background, call.caller, generate)
                     : generate(call.caller);
} catch (const RequestError& error) {
  std::optional<std::string> overflow = OverflowErrorBody(error, body);
  if (!overflow) throw;
  call.caller.Send({.status = 400, .body = std::move(*overflow)});
}

void Router::CountInputTokens(const Call& call, const Field& body) {
  Reply(CountResponseTokens(body, call.client.context, *call.client.responses), call.caller);
}

void Router::Generate(Generation generation, const Caller& caller) {
  const std::int64_t bytes = generation.choices.bytes() + generation.reply.request_bytes();
  const auto admitted = std::make_shared<std::pair<Generation, RequestMemory::Share>>(
      std::move(generation), admission_.memory().Admit(caller.client, bytes));
  Choices& choices = admitted->first.choices;
  choices.set_cache_epoch(cache_resets_.load());
  services_.request_log.Record(caller.request_id, choices.front(), choices.size());
  const bool compiles = admitted->first.has_grammar();
  compilers_.Attempt(caller, compiles, caller.body_bytes, [this, admitted, caller] {
    auto& [constrained, share] = *admitted;
    constrained.Constrain();
    StartGeneration(std::move(constrained), std::move(share), caller, services_);
  });
}

// A batch repeats its shared fields for each conversation, so it counts as a body of that size.
void Router::GenerateBatch(const Call& call) {
  admission_.CheckQueue(call.caller.client);
  const auto parsed = ParseBody(call.body);
  Caller caller = call.caller;
  caller.body_bytes += RepeatedBatchBytes(Field(*parsed));
  TaskQueue& fitting = readers_.For(caller.body_bytes);
  const auto generate = [this, caller, &context = call.client.context](const Json& body) {
    Generate(ReadChatBatch(Field(body), caller.request_id, context), caller);
  };
  if (&fitting == &readers_.For(call.body.size())) return generate(*parsed);
  // It waits as text, which the budget for bodies counts, and not as a tree.
  caller.Attempt(&fitting, [generate, call] { generate(*ParseBody(call.body)); });
}

void Router::Reply(ReplyText json, const Caller& caller) const {
  SendWholeReply(std::move(json), caller, admission_.memory(), services_.writers);
}

// A scrape is posted without a client, so that it waits behind no client's tasks.
void Router::AnswerMetrics(const Caller& caller) {
  services_.writers.Post([this, caller] {
    caller.Attempt(nullptr, [&] {
      services_.metrics.Record(services_.executor.health());
      caller.Send({.content_type = "text/plain; version=0.0.4; charset=utf-8",
                   .body = services_.metrics.Render()});
    });
  });
}

void Router::AnswerPage(const Call& call) {
  std::optional<HttpResponse> file =
      PageFile(call.parameter.empty() ? "index.html" : call.parameter);
  if (!file) throw NotFoundError("", "The page has no file {}.", Quote(call.parameter));
  call.caller.Send(std::move(*file));
}

void Router::AnswerStoredResponse(const Call& call) {
  ResponseStore& responses = *call.client.responses;
  if (call.method == "DELETE") return call.caller.Reply(DeleteResponse(call.parameter, responses));
  call.caller.Attempt(&readers_.For(responses.BytesOf(call.parameter)), [this, call] {
    background_.Retrieve(call.parameter, call.query, call.caller);
  });
}

void Router::AnswerCancel(const Call& call) {
  Reply(CancelResponse(call.parameter, *call.client.responses), call.caller);
}

// Later requests get another cache key, so they miss all that is cached, which then ages out.
void Router::ResetPrefixCache(const Call& call) {
  RequireDevelopment("/reset_prefix_cache", call.client.context);
  ++cache_resets_;
  call.caller.Send({.content_type = "text/plain"});
}

std::optional<int> Router::Identify(const HttpRequest& head) const {
  const std::optional<ClientId> client = keys_.Identify(head);
  return client ? std::optional(ToIndex(*client)) : std::nullopt;
}

void Router::Handle(HttpRequest request, std::shared_ptr<HttpResponder> responder) {
  const std::optional<ClientId> client = keys_.Identify(request);
  Caller caller{.request_id = MakeRequestId(request.Header("x-request-id")),
                .client = client.value_or(ClientId{}),
                .body_bytes = std::ssize(request.body),
                .error_style = ErrorStyleOf(request.path),
                .responder = std::move(responder)};
  if (client) {
    caller.report_load =
        ChooseLoadReporter(request.Header("endpoint-load-metrics-format"), services_.backlog);
  }
  const auto found = Find(request.path);
  if (!client && (found == routes_.end() || found->second.needs_key)) {
    return caller.Fail({401, "The API key is missing or wrong."}, {{"www-authenticate", "Bearer"}});
  }
  if (found == routes_.end()) {
    return caller.Fail({404, fmt::format("There is no route {}.", Quote(request.path))});
  }
  const Route& route = found->second;
  if (std::ranges::count(route.methods, request.method) == 0) {
    const char* head = route.methods.front() == "GET" ? ", HEAD" : "";
    const std::string allowed = fmt::format("{}{}", fmt::join(route.methods, ", "), head);
    return caller.Fail({405, fmt::format("{} takes only {}.", found->first, allowed)},
                       {{"allow", allowed}});
  }
  TaskQueue* const queue =
      route.thread == Thread::kIo ? nullptr : &readers_.For(request.body.size());
  Call call{.caller = caller,
            .client = clients_[ToIndex(caller.client)],
            .method = std::move(request.method),
            .parameter = *MatchRoute(found->first, request.path),
            .query = std::move(request.query),
            .body = std::move(request.body),
            .body_share = std::move(request.body_share)};
  caller.Attempt(queue, [&route, call = std::move(call)] { route.answer(call); });
}

HttpResponse Router::Refuse(const HttpRequest& request, int status, std::string_view message) {
  return ErrorResponse({status, std::string(message)}, ErrorStyleOf(request.path));
}

// The route's pattern, which unlike the target is no client's text.
std::string_view Router::HandlerOf(std::string_view target) const {
  const auto found = Find(target.substr(0, target.find('?')));
  return found == routes_.end() ? "none" : found->first;
}

void Router::Record(const HttpAccess& access) {
  services_.metrics.http().Record(HandlerOf(access.target), access);
}

void Router::RecordEnd(const HttpExchange& exchange) {
  services_.metrics.http().Record(HandlerOf(exchange.target), exchange);
}

}  // namespace lockstep
