#pragma once

#include <string>

#include "engine/engine_options.h"
#include "protocol/api_context.h"
#include "service/served_model.h"

namespace lockstep {

// `system_fingerprint`: a hash of all that decides a reply but its request and seed. The executor's
// own covers the logits; this adds what lies between them and the client. A new setting that can
// change a reply must be added here. `context.fingerprint` is not read.
std::string SystemFingerprint(const ServedModel& model, const EngineOptions& engine,
                              const ApiContext& context);

}  // namespace lockstep
