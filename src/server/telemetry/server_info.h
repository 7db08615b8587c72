#pragma once

#include <string>
#include <string_view>

#include "engine/engine_options.h"
#include "executor/executor.h"
#include "service/service_options.h"

namespace lockstep {

// The settings that GET /server_info shows, as a JSON object in the layout of vLLM's config. Each
// is picked by name, so no key, token or variable can get in.
std::string DescribeSettings(const ServiceOptions& service, const ExecutorInfo& executor,
                             const EngineOptions& engine);

// The body of that route. As in vLLM, the settings are a string unless the `query` has
// config_format=json. Throws RequestError.
std::string DescribeServer(std::string_view settings, std::string_view version,
                           std::string_view query);

}  // namespace lockstep
