#pragma once

#include <string_view>

#include "text/jinja/call.h"

namespace lockstep::jinja {

// What may follow a |. Null if there is no such filter, or it is not supported.
Builtin FindFilter(std::string_view name);

}  // namespace lockstep::jinja
