#pragma once

#include <optional>
#include <string_view>

#include "server/http/http.h"

namespace lockstep {

// A file of server/page/, which the build puts inside the binary.
std::optional<HttpResponse> PageFile(std::string_view name);

}  // namespace lockstep
