#pragma once

#include <string>

#include "executor/executor.h"
#include "server/serve.h"

namespace lockstep {

// Says that the server is ready at `url`, and what it runs. Scripts wait for its first and last
// lines.
void LogStartSummary(const ServeOptions& options, const ExecutorInfo& info,
                     const std::string& fingerprint, const std::string& url);

}  // namespace lockstep
