#pragma once

#include "protocol/generation.h"
#include "server/call_services.h"
#include "server/caller.h"
#include "server/request_memory.h"

namespace lockstep {

// Submits the choices, and answers the caller as their updates come, whole or as a stream. A client
// that leaves cancels them all. `share` is the memory that was reserved for the request.
void StartGeneration(Generation generation, RequestMemory::Share share, Caller caller,
                     const CallServices& services);

}  // namespace lockstep
