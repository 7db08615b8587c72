#pragma once

#include <string>

#include "protocol/requests/field.h"

namespace lockstep {

// A chat request's `tools` as the TypeScript namespace that gpt-oss was trained to read. It equals
// the Harmony renderer's to the byte, oddities included: `anyOf` and `$ref` become `any`, for one.
// Throws RequestError.
std::string HarmonyNamespace(const Field& tools);

}  // namespace lockstep
