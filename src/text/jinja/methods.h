#pragma once

#include <optional>
#include <string_view>

#include "text/jinja/call.h"
#include "text/jinja/value.h"

namespace lockstep::jinja {

// `self.name`, if Python has such a method. One that would change `self` is undefined, as in
// Jinja's immutable sandbox. One that is not supported is an Error only when called.
std::optional<Value> BindMethod(const Value& self, std::string_view name, Budget& budget);

Value CallMethod(const Value& method, const Call& call);

}  // namespace lockstep::jinja
