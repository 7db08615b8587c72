#pragma once

#include "text/jinja/syntax.h"

namespace lockstep::jinja {

// Whether some loop runs over `x.content`, `x['content']` or `x.get('content')`: directly, or by
// way of filters, variables and the parameters of macros. Scopes are not told apart.
bool LoopsOverContent(const Template& program);

}  // namespace lockstep::jinja
