#pragma once

#include <compare>
#include <span>

#include "text/jinja/value.h"

// Python's comparisons. Values that it cannot compare are an Error.
namespace lockstep::jinja {

bool Equal(const Value& a, const Value& b, Budget& budget);
std::partial_ordering Order(const Value& a, const Value& b, Budget& budget);
bool Contains(const Value& container, const Value& item, Budget& budget);

// A list of `items`, stably sorted by the `keys` at the same positions.
Value Sort(std::span<const Value> items, std::span<const Value> keys, bool reverse, Budget& budget);

}  // namespace lockstep::jinja
