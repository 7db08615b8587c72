#include "server/http/cors.h"

#include <strings.h>

#include <algorithm>
#include <string_view>

namespace lockstep {
namespace {

bool Lists(const std::vector<std::string>& list, std::string_view name) {
  return std::ranges::any_of(list, [name = std::string(name)](const std::string& entry) {
    return entry == "*" || strcasecmp(entry.c_str(), name.c_str()) == 0;
  });
}

// `names` are separated by commas.
bool AllowsHeaders(std::vector<std::string> allowed, std::string_view names) {
  allowed.insert(allowed.end(), {"accept", "accept-language", "content-language", "content-type"});
  while (!names.empty()) {
    const std::string_view name = names.substr(0, names.find_first_of(", \t"));
    if (!name.empty() && !Lists(allowed, name)) return false;
    names.remove_prefix(std::min(name.size() + 1, names.size()));
  }
  return true;
}

}  // namespace

bool CorsPolicy::Allows(std::string_view origin) const { return Lists(origins, origin); }

std::optional<HttpResponse> CorsPolicy::AnswerPreflight(const HttpRequest& request) const {
  const std::string_view origin = request.Header("origin");
  const std::string_view method = request.Header("access-control-request-method");
  const std::string_view names = request.Header("access-control-request-headers");
  if (request.method != "OPTIONS" || origin.empty() || method.empty()) return std::nullopt;

  HttpResponse response{.status = 400, .content_type = "text/plain; charset=utf-8"};
  if (!Allows(origin)) {
    response.body = "Disallowed CORS origin: see --allowed-origins.";
  } else if (!Lists(methods, method)) {
    response.body = "Disallowed CORS method: see --allowed-methods.";
  } else if (!AllowsHeaders(headers, names)) {
    response.body = "Disallowed CORS headers: see --allowed-headers.";
  } else {
    response.status = 200;
    response.headers = HeadersFor(request);
    response.headers.emplace_back("access-control-allow-methods", method);
    if (!names.empty()) response.headers.emplace_back("access-control-allow-headers", names);
    response.headers.emplace_back("access-control-max-age", "600");
  }
  return response;
}

HttpHeaders CorsPolicy::HeadersFor(const HttpRequest& request) const {
  const std::string_view origin = request.Header("origin");
  if (origin.empty() || !Allows(origin)) return {};
  HttpHeaders added{
      {"access-control-expose-headers", "location, request-id, retry-after, x-request-id"}};
  // Browsers take no "*" for a request with credentials.
  const bool any = !credentials && Lists(origins, "*");
  added.emplace_back("access-control-allow-origin", any ? "*" : origin);
  if (!any) added.emplace_back("vary", "Origin");
  if (credentials) added.emplace_back("access-control-allow-credentials", "true");
  return added;
}

HttpHeaders CorsPolicy::HeadersForRefusal(const HttpRequest& request) const {
  const bool same_for_all = !credentials && Lists(origins, "*");
  return same_for_all ? HeadersFor({.headers = {{"origin", "*"}}}) : HeadersFor(request);
}

}  // namespace lockstep
