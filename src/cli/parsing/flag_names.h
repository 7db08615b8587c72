#pragma once

#include <optional>
#include <span>
#include <string>

namespace lockstep {

// "--no-name" for "--name".
std::string NegatedName(const std::string& name);

// "--disable-x" for "--enable-x", and the reverse. Other names have none.
std::optional<std::string> OppositeName(const std::string& name);

// The one of `names` that `typed` was most likely meant to be. It never asks for the opposite of
// what `typed` does.
std::optional<std::string> SuggestName(const std::string& typed,
                                       std::span<const std::string> names);

}  // namespace lockstep
