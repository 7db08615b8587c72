#pragma once

#include "text/jinja/dict.h"
#include "text/jinja/syntax.h"
#include "text/prompt_text.h"

namespace lockstep::jinja {

// Runs a template. Throws Error if it raises or passes a limit; `line` then says where.
PromptText Render(const Template& program, const Dict& variables, Budget& budget, int& line);

}  // namespace lockstep::jinja
