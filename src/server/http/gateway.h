#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/http/cors.h"
#include "server/http/http.h"
#include "server/http/own_site.h"

namespace lockstep {

struct GatewayOptions {
  std::string root_path;  // Under which a proxy shows the routes: empty, or like "/models/a".
  CorsPolicy cors;
  OwnSite own_site;
  bool access_log = true;
  std::vector<std::string> unlogged_paths;
};

// Sees each request before the routes, and does what is the same for all of them: the root path,
// HEAD, CORS and the access log. Borrows `routes`.
class Gateway final : public HttpHandler {
 public:
  Gateway(GatewayOptions options, HttpHandler& routes)
      : options_(std::move(options)), routes_(routes) {}

  std::optional<int> Identify(const HttpRequest& head) const override;
  void Handle(HttpRequest request, std::shared_ptr<HttpResponder> responder) override;
  HttpResponse Refuse(const HttpRequest& request, int status, std::string_view message) override;
  void Record(const HttpAccess& access) override;
  void RecordEnd(const HttpExchange& exchange) override;
  void Drain() override { routes_.Drain(); }

 private:
  bool IsFromForeignPage(const HttpRequest& request) const;
  std::string_view WithoutRoot(std::string_view target) const;

  const GatewayOptions options_;
  HttpHandler& routes_;
};

}  // namespace lockstep
