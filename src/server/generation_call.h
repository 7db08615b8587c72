#pragma once

#include "protocol/generation.h"
#include "server/call_services.h"
#include "server/caller.h"

namespace lockstep {

// Submits the choices and returns; the reply goes to `caller` as it comes. If the client leaves or
// one choice fails, all of them are cancelled.
void StartGeneration(Generation generation, Caller caller, const CallServices& services);

}  // namespace lockstep
