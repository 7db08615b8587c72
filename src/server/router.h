#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/api_context.h"
#include "protocol/generation.h"
#include "server/admission.h"
#include "server/background_calls.h"
#include "server/call_services.h"
#include "server/caller.h"
#include "server/clients.h"
#include "server/compilers.h"
#include "server/http/api_keys.h"
#include "server/http/http.h"
#include "server/readers.h"
#include "server/resumable_calls.h"
#include "server/task_queue.h"
#include "server/telemetry/probes.h"

namespace lockstep {

struct RouterOptions {
  std::string version;
  std::vector<std::string> api_keys;
  std::string settings;  // See DescribeSettings.
};

// Sends each request to its route. Borrows what the context and `services` refer to.
class Router final : public HttpHandler {
 public:
  Router(const RouterOptions& options, const ApiContext& context, const CallServices& services);

  std::optional<int> Identify(const HttpRequest& head) const override;
  void Handle(HttpRequest request, std::shared_ptr<HttpResponder> responder) override;
  HttpResponse Refuse(const HttpRequest& request, int status, std::string_view message) override;
  void Record(const HttpAccess& access) override;
  void RecordEnd(const HttpExchange& exchange) override;
  void Drain() override { resumables_.Drain(); }

 private:
  struct Call {
    Caller caller;
    const Client& client;
    std::string method;
    std::string parameter;  // What the path has in place of the route's {parameter}.
    std::string query;
    std::string body;
    std::shared_ptr<const void> body_share;  // See HttpRequest.
  };

  // An answer responds or throws, as Caller::Attempt requires.
  using Answer = std::function<void(const Call&)>;

  enum class Thread { kIo, kReader };

  struct Route {
    std::vector<std::string_view> methods;
    Thread thread = Thread::kIo;
    Answer answer;
    bool needs_key = true;
  };

  // By pattern: see MatchRoute. The first that fits a path takes it.
  using Routes = std::vector<std::pair<std::string_view, Route>>;

  using JsonRoute = std::function<ReplyText(const Field&, const ApiContext&)>;
  using GenerationRoute = Generation (*)(const Field&, std::string_view id, const ApiContext&);
  using HistoryRoute = void (Router::*)(const Call&, const Field& body);

  Routes::const_iterator Find(std::string_view path) const;
  std::string_view HandlerOf(std::string_view target) const;
  static Route Constant(std::string body);
  static Route Public(Route route);
  Route Replying(JsonRoute reply);
  Route Generating(GenerationRoute read, bool may_resume = false);
  void Generate(Generation generation, const Caller& caller);
  Route Recalling(HistoryRoute answer);
  void AnswerWithHistory(const Call& call, HistoryRoute answer, const TaskQueue& readers);
  void Respond(const Call& call, const Field& body);
  void CountInputTokens(const Call& call, const Field& body);
  void GenerateBatch(const Call& call);
  void Reply(ReplyText json, const Caller& caller) const;
  void AnswerMetrics(const Caller& caller);
  static void AnswerPage(const Call& call);
  void AnswerStoredResponse(const Call& call);
  void AnswerCancel(const Call& call);
  void ResetPrefixCache(const Call& call);

  CallServices services_;
  ApiKeys keys_;
  Admission admission_;
  const std::vector<Client> clients_;
  Probes probes_;
  std::atomic<int> cache_resets_ = 0;
  Routes routes_;
  ResumableCalls resumables_;
  BackgroundCalls background_;
  Compilers compilers_;
  Readers readers_;  // Last, so that they stop before the rest is destroyed.
};

}  // namespace lockstep
