#pragma once

#include <optional>

#include "base/clock.h"
#include "server/backlog.h"
#include "server/http/gateway.h"
#include "server/http/http_server.h"
#include "server/router.h"
#include "server/telemetry/metrics.h"
#include "server/telemetry/request_log.h"
#include "service/service_options.h"

namespace lockstep {

// What `lockstep serve` is given: the service, and how it is offered over HTTP.
struct ServeOptions {
  ServiceOptions service;
  HttpOptions http;
  GatewayOptions gateway;
  RouterOptions router;
  RequestLogOptions request_log;
  MetricsOptions metrics;
  BacklogOptions backlog;
  std::optional<Seconds> stats_interval;  // If set, throughput is logged this often.
};

// Loads the model and serves it until SIGINT or SIGTERM. Throws ConfigError.
void Serve(const ServeOptions& options);

}  // namespace lockstep
