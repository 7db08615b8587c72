#pragma once

#include "server/http/gateway.h"
#include "server/http/http_server.h"
#include "server/serve.h"

// Who can reach a server, given all of its launch line.
namespace lockstep {

// Whether a client needs an API key or a certificate.
bool IsGuarded(const ServeOptions& options);

// `options.http`, completed from the other options. Without a host, only a guarded server listens
// beyond loopback.
HttpOptions ListeningOptions(const ServeOptions& options);

// `options.gateway`, completed from the other options and from where the server listens.
GatewayOptions GatewayOptionsFor(const ServeOptions& options, const HttpServer& server);

}  // namespace lockstep
