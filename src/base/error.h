#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <fmt/core.h>

namespace lockstep {

// Bad input. The message is for the person who gave it: the cause, the numbers and the remedy.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// A flag, file or checkpoint that stops the start.
class ConfigError : public Error {
 public:
  using Error::Error;
};

// A request that cannot be served. `field` is the name that the API gives to the value at fault.
class RequestError : public Error {
 public:
  template <typename... Args>
  RequestError(std::string field, fmt::format_string<Args...> format, Args&&... args)
      : Error(format, std::forward<Args>(args)...), field_(std::move(field)) {}

  const std::string& field() const { return field_; }

 private:
  std::string field_;
};

}  // namespace lockstep
