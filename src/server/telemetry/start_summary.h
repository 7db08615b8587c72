#pragma once

#include <string>

#include "server/serve.h"
#include "service/service.h"

namespace lockstep {

// Says that the server is ready at `url`, and what it runs. Scripts wait for its first and last
// lines.
void LogStartSummary(const ServeOptions& options, const Service& service,
                     const std::string& fingerprint, const std::string& url);

}  // namespace lockstep
