#pragma once

#include "service/service_options.h"
#include "workers/join.h"
#include "workers/node.h"

// What a launch line means for a model whose ranks run on several hosts.
namespace lockstep {

// What the first host tells the others to load, and the numeric flags that they must agree with.
workers::Launch LaunchOf(const ServiceOptions& options);

// The options of a host that runs ranks for the first one. `options.workers` must be set.
NodeOptions NodeOptionsOf(const ServiceOptions& options);

}  // namespace lockstep
