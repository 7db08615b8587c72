#pragma once

#include <span>

#include "text/jinja/call.h"

namespace lockstep::jinja {

// The filters that walk over their input. Those that return a generator in Jinja return one here:
// it is always true, has no length and can be read once. Its items are computed at once, though.
std::span<const NamedBuiltin> SequenceFilters();

}  // namespace lockstep::jinja
