#pragma once

#include <optional>
#include <string_view>

#include "text/jinja/value.h"

// Python's int() and float(). A number too large to represent is an Error.
namespace lockstep::jinja {

// Nothing if `text` is not such a number. `base` is from 2 to 36.
std::optional<Int> ParseInteger(std::string_view text, int base);
std::optional<double> ParseFloat(std::string_view text);

Int Truncate(const Value& number);

}  // namespace lockstep::jinja
