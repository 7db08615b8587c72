#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/api_context.h"
#include "protocol/generation.h"
#include "protocol/responses/response_store.h"
#include "server/api_keys.h"
#include "server/call_services.h"
#include "server/caller.h"
#include "server/http.h"
#include "server/resumable_calls.h"
#include "server/task_queue.h"

namespace lockstep {

struct RouterOptions {
  std::string version;
  std::vector<std::string> api_keys;
};

// Sends each request to its route. Borrows the context and what `services` refers to.
class Router final : public HttpHandler {
 public:
  Router(const RouterOptions& options, const ApiContext& context, const CallServices& services);

  void Handle(HttpRequest request, std::shared_ptr<HttpResponder> responder) override;
  HttpResponse Refuse(const HttpRequest& request, int status, std::string_view message) override;
  void Record(const HttpAccess& access) override;
  void Drain() override { resumables_.Drain(); }

 private:
  struct Call {
    Caller caller;
    std::string method;
    std::string parameter;  // What the path has in place of the route's {parameter}.
    std::string body;
  };

  // As Caller::Attempt takes it.
  using Answer = std::function<void(const Call&)>;

  struct Route {
    std::vector<std::string_view> methods;
    TaskQueue* queue = nullptr;  // Null answers on the I/O thread.
    Answer answer;
  };

  // By pattern: see MatchRoute. The first that fits a path takes it.
  using Routes = std::vector<std::pair<std::string_view, Route>>;

  using JsonRoute = std::string (*)(const Field&, const ApiContext&);
  using GenerationRoute =
      std::function<Generation(const Field&, std::string_view id, const ApiContext&)>;

  Routes::const_iterator Find(std::string_view path) const;
  static Route Constant(std::string body);
  Route Replying(JsonRoute reply);
  Route Generating(GenerationRoute read, bool may_resume = false);
  void Generate(const Call& call, const GenerationRoute& read, bool may_resume);
  bool Admit(const HttpRequest& request) const;
  static void AnswerPage(const Call& call);
  void AnswerStoredResponse(const Call& call);
  void ResetPrefixCache(const Call& call);
  void AnswerHealth(const Call& call);

  const ApiContext& context_;
  CallServices services_;
  ApiKeys keys_;
  bool stalled_ = false;  // At the last probe. I/O thread only.
  std::shared_ptr<ResponseStore> responses_;
  std::atomic<int> cache_resets_ = 0;
  Routes routes_;
  ResumableCalls resumables_;
  TaskQueue compilers_;  // Where requests wait for their grammars, so that no reader does.
  // Parses, templates and tokenises. Last, so that it stops before the rest is destroyed.
  TaskQueue readers_;
};

}  // namespace lockstep
