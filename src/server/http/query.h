#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

namespace lockstep {

// The value of a parameter in a query such as "stream=true&starting_after=7".
inline std::optional<std::string_view> QueryParameter(std::string_view query,
                                                      std::string_view name) {
  while (!query.empty()) {
    const std::string_view pair = query.substr(0, query.find('&'));
    if (pair.starts_with(name) && pair.substr(name.size()).starts_with('=')) {
      return pair.substr(name.size() + 1);
    }
    query.remove_prefix(std::min(pair.size() + 1, query.size()));
  }
  return std::nullopt;
}

}  // namespace lockstep
