#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "server/backlog.h"

// ORCA, the report of a server's load that Envoy and other balancers read from each response.
namespace lockstep {

// Gives the value of the header `endpoint-load-metrics`, as of the time of the call.
using LoadReporter = std::function<std::string()>;

// `format` is a request's `endpoint-load-metrics-format`. The result is empty unless that is TEXT
// or JSON, in either case. Borrows `backlog`.
LoadReporter ChooseLoadReporter(std::string_view format, const Backlog& backlog);

}  // namespace lockstep
