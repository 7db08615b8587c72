#pragma once

#include "text/jinja/syntax.h"

namespace lockstep::jinja {

// Whether vLLM would give the template each message's content as a list of parts. It looks for a
// loop over `m.content`, where `m` runs over the messages; over a macro's parameter that is given
// such content; or, outside macros, over a variable named `content`.
bool LoopsOverContent(const Template& program);

}  // namespace lockstep::jinja
