#pragma once

#include <span>

#include "text/jinja/call.h"

namespace lockstep::jinja {

// Every method of Python's str. The function is null for those that are not supported.
std::span<const NamedBuiltin> StringMethods();

}  // namespace lockstep::jinja
