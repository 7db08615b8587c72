#pragma once

#include <string_view>

#include "protocol/api_context.h"
#include "protocol/generation.h"
#include "protocol/requests/field.h"

namespace lockstep {

// POST /inference/v1/generate, which takes token ids and returns token ids. Throws Error.
Generation ReadTokenGeneration(const Field& body, std::string_view request_id,
                               const ApiContext& context);

}  // namespace lockstep
