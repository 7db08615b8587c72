#pragma once

#include "ops/ops.h"

namespace lockstep::cpu {

// Gives both the same small work for every operation, weight format and cache type. Throws a
// ConfigError that names the first operation in which a bit differs.
void RequireSameBits(Ops& tested, Ops& scalar);

}  // namespace lockstep::cpu
