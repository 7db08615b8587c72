#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/http.h"

namespace lockstep {

// Which other sites' pages may call the server from a browser. In each list, "*" allows anything.
struct CorsPolicy {
  std::vector<std::string> origins;
  std::vector<std::string> methods{"*"};
  std::vector<std::string> headers{"*"};
  bool credentials = false;

  bool Allows(std::string_view origin) const;

  // The whole response, if the request is a browser's preflight.
  std::optional<HttpResponse> AnswerPreflight(const HttpRequest& request) const;

  // What to add to any other response, so that the page may read it.
  HttpHeaders HeadersFor(const HttpRequest& request) const;
  // The same headers, for a request whose Origin may never have been read.
  HttpHeaders HeadersForRefusal(const HttpRequest& request) const;
};

}  // namespace lockstep
