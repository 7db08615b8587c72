#pragma once

#include "base/json_fwd.h"

namespace lockstep {

// gpt-oss's template fails on some ordinary requests, and drops parts of others. This rewrites
// those in a template's variables, and leaves all else alone:
//
// - a tool without a description gets an empty one;
// - text that came with a call joins the reasoning before it;
// - parallel calls become a message each, followed by its result.
void AdaptToHarmony(Json& variables);

}  // namespace lockstep
