#pragma once

#include <cstdint>

#include "grammar/schema_logic.h"

namespace lockstep::grammar {

// A lower bound on the number of different values that are written for `schemas`. Counting stops at
// `most`.
std::int64_t CountValues(const Conjunction& schemas, std::int64_t most, SchemaLogic& logic,
                         Effort& effort);

}  // namespace lockstep::grammar
