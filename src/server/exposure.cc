#include "server/exposure.h"

#include <algorithm>

#include "base/ids.h"

namespace lockstep {

bool IsGuarded(const ServeOptions& options) {
  return !options.router.api_keys.empty() ||
         options.http.tls.client_certificate == ClientCertificate::kRequired;
}

HttpOptions ListeningOptions(const ServeOptions& options) {
  // A rank's connection and its output each take two descriptors while it starts.
  constexpr int kDescriptorsPerRank = 4;
  HttpOptions http = options.http;
  if (!http.host) http.host = IsGuarded(options) ? "0.0.0.0" : kLoopbackHost;
  http.clients = std::max(Count(options.router.api_keys), 1);
  if (const auto& workers = options.service.workers) {
    http.reserved_descriptors += kDescriptorsPerRank * workers->ranks;
  }
  return http;
}

GatewayOptions GatewayOptionsFor(const ServeOptions& options, const HttpServer& server) {
  GatewayOptions gateway = options.gateway;
  gateway.own_site = {.tls = options.http.tls.certificate.has_value(),
                      .only_local_names = server.is_local() && !IsGuarded(options),
                      .host = options.http.host.value_or(kLoopbackHost)};
  return gateway;
}

}  // namespace lockstep
