#pragma once

#include <string>
#include <vector>

#include "service/service_options.h"

namespace lockstep {

// `lockstep worker`: this host's ranks, for a server on another. Throws Error.
void RunWorker(const std::vector<std::string>& arguments);

// The same for a launch line of `lockstep serve` whose --node-rank is above 0.
void RunHeadless(const ServiceOptions& options);

}  // namespace lockstep
