#pragma once

#include <string>

#include "base/json_fwd.h"
#include "checkpoint/config.h"

namespace lockstep {

// Returns the config.json that Mistral's params.json stands for. As in vLLM, keys that need no
// translation pass through. Throws a ConfigError that names `origin` and the key.
Config TranslateParams(const Json& params, const std::string& origin);

}  // namespace lockstep
