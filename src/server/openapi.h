#pragma once

#include <string_view>

namespace lockstep {

// The text of openapi.json, which the build embeds.
std::string_view OpenApiDocument();

}  // namespace lockstep
