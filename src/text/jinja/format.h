#pragma once

#include "text/jinja/call.h"
#include "text/jinja/value.h"

namespace lockstep::jinja {

// `pattern % arguments`, with the conversions s, r, d, i, e, f and g.
Value FormatPercent(const Value& pattern, const Value& arguments, Budget& budget);

// str.format, with the fields {}, {0} and {name}.
Value FormatBraces(const Value& pattern, const Call& call);

}  // namespace lockstep::jinja
