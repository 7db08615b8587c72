#pragma once

#include "text/jinja/syntax.h"

namespace lockstep::jinja {

// Jinja decides which scope a name belongs to before it runs anything. If the first thing that a
// scope does with a name is to set it, outside any `if`, and no scope around it mentions the name,
// then the variable passed in is hidden from the start, from earlier loops and macros too.
//
// Makes that explicit: such a scope starts by setting the name to undefined.
void HideLateVariables(Template& program);

}  // namespace lockstep::jinja
