#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace lockstep::jinja {

// Throws Error on bad syntax and on what is not supported; `line` then says where.
Template Parse(std::string_view source, int& line);

}  // namespace lockstep::jinja
