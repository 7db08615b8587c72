#include "server/http/gateway.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/log.h"
#include "base/log_form.h"

namespace lockstep {
namespace {

// Adds headers to a response, and the root path to its Location.
class AmendingResponder final : public HttpResponder {
 public:
  AmendingResponder(std::shared_ptr<HttpResponder> inner, HttpHeaders added, std::string root_path)
      : inner_(std::move(inner)), added_(std::move(added)), root_path_(std::move(root_path)) {}

  void Send(HttpResponse response) override { inner_->Send(Amended(std::move(response))); }
  void Open(HttpResponse head) override { inner_->Open(Amended(std::move(head))); }
  void Write(std::string data, std::function<void()> written) override {
    inner_->Write(std::move(data), std::move(written));
  }
  void Close() override { inner_->Close(); }
  void Abort() override { inner_->Abort(); }
  void OnDisconnect(std::function<void()> callback) override {
    inner_->OnDisconnect(std::move(callback));
  }
  bool keeps_events_alive() const override { return inner_->keeps_events_alive(); }

 private:
  HttpResponse Amended(HttpResponse response) const {
    for (auto& [name, value] : response.headers) {
      if (name == "location" && value.starts_with('/')) value.insert(0, root_path_);
    }
    response.headers.insert(response.headers.end(), added_.begin(), added_.end());
    return response;
  }

  const std::shared_ptr<HttpResponder> inner_;
  const HttpHeaders added_;
  const std::string root_path_;
};

// This bypasses Log, because parsers of access logs expect uvicorn's line with nothing in front.
void LogAccess(const HttpAccess& access) {
  constexpr std::size_t kMaxTarget = 512;
  std::string target;
  for (const char c : EscapeControls(access.target.substr(0, kMaxTarget))) {
    target += c == '"' ? "%22" : std::string(1, c);  // It would end the line's quoted part.
  }
  LogBare({LogLevel::kInfo, kUvicornPrefix, "uvicorn.access"},
          fmt::format("{} - \"{} {} {}\" {} {}", access.peer, access.method.substr(0, kMaxTarget),
                      target, access.protocol, access.status, access.reason));
}

}  // namespace

std::optional<int> Gateway::Identify(const HttpRequest& head) const {
  return IsFromForeignPage(head) ? std::nullopt : routes_.Identify(head);
}

void Gateway::Handle(HttpRequest request, std::shared_ptr<HttpResponder> responder) {
  // A preflight carries no API key, so it cannot wait for the routes.
  if (auto response = options_.cors.AnswerPreflight(request)) {
    return responder->Send(std::move(*response));
  }
  // A browser sends some requests without a preflight, and only keeps the page from reading the
  // response. By then the model would have run.
  if (IsFromForeignPage(request)) {
    const std::string why = fmt::format(
        "Pages of {:.200} may not call this server. List that origin in "
        "--allowed-origins.",
        EscapeControls(request.Header("origin")));
    return responder->Send(Refuse(request, 403, why));
  }
  if (request.method == "HEAD") request.method = "GET";  // The connection leaves the body out.
  request.path = std::string(WithoutRoot(request.path));
  responder = std::make_shared<AmendingResponder>(
      std::move(responder), options_.cors.HeadersFor(request), options_.root_path);
  routes_.Handle(std::move(request), std::move(responder));
}

HttpResponse Gateway::Refuse(const HttpRequest& request, int status, std::string_view message) {
  const HttpRequest routed{.path = std::string(WithoutRoot(request.path))};
  HttpResponse response = routes_.Refuse(routed, status, message);
  const HttpHeaders added = options_.cors.HeadersForRefusal(request);
  response.headers.insert(response.headers.end(), added.begin(), added.end());
  return response;
}

void Gateway::Record(const HttpAccess& access) {
  HttpAccess routed = access;
  routed.target = WithoutRoot(access.target);
  routes_.Record(routed);
  const std::string_view path = routed.target.substr(0, routed.target.find('?'));
  if (options_.access_log && std::ranges::count(options_.unlogged_paths, path) == 0) {
    LogAccess(access);
  }
}

void Gateway::RecordEnd(const HttpExchange& exchange) {
  HttpExchange routed = exchange;
  routed.target = WithoutRoot(exchange.target);
  routes_.RecordEnd(routed);
}

bool Gateway::IsFromForeignPage(const HttpRequest& request) const {
  const std::string_view origin = request.Header("origin");
  return !origin.empty() && !options_.cors.Allows(origin) &&
         !options_.own_site.Includes(origin, request.Header("host"));
}

// Some proxies take the root path off, and some leave it.
std::string_view Gateway::WithoutRoot(std::string_view target) const {
  if (!target.starts_with(options_.root_path)) return target;
  const std::string_view rest = target.substr(options_.root_path.size());
  if (rest.empty()) return "/";
  return rest.starts_with('/') ? rest : target;
}

}  // namespace lockstep
