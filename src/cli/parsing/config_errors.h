#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/error.h"

namespace lockstep {

// All the reasons why a command cannot start, so that one run shows them. what() is the first.
class ConfigErrors : public ConfigError {
 public:
  // There must be at least one.
  explicit ConfigErrors(std::vector<std::string> problems)
      : ConfigError("{}", problems.front()), problems_(std::move(problems)) {}

  const std::vector<std::string>& problems() const { return problems_; }

 private:
  std::vector<std::string> problems_;
};

}  // namespace lockstep
