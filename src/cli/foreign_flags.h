#pragma once

#include "cli/flag_set.h"

namespace lockstep {

// Adds the flags of `vllm serve` that stand for nothing here, out of sight of the help. One that
// could change no reply is accepted with a notice. Any other is refused, since ignoring it could
// drop encryption or authentication, or change the output.
void AddForeignFlags(FlagSet& flags);

}  // namespace lockstep
