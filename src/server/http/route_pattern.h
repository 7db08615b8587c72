#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

// `pattern` is a path with at most one parameter, as in "/v1/models/{id}". If `path` fits it,
// returns the parameter's value with its %XX decoded, or "" if there is no parameter. A value is
// not empty, and may hold slashes, as the names of models do.
std::optional<std::string> MatchRoute(std::string_view pattern, std::string_view path);

}  // namespace lockstep
