#pragma once

#include <string_view>

#include "text/jinja/call.h"

namespace lockstep::jinja {

// Jinja's tests: what may follow `is`. Null if there is no such test, or it is not supported.
Builtin FindTest(std::string_view name);

}  // namespace lockstep::jinja
