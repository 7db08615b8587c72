#pragma once

#include <fmt/core.h>

namespace lockstep {

[[noreturn]] void Abort(const char* file, int line, const char* condition, fmt::string_view format,
                        fmt::format_args args);

template <typename... Args>
[[noreturn]] void FailCheck(const char* file, int line, const char* condition,
                            fmt::format_string<const Args&...> format, const Args&... args) {
  Abort(file, line, condition, format, fmt::make_format_args(args...));
}

}  // namespace lockstep

// Stops the process if an invariant is broken, in release builds too. No input may be able to
// trip one: bad input gets an Error.
#define CHECK(condition, ...) \
  ((condition) ? void() : ::lockstep::FailCheck(__FILE__, __LINE__, #condition, __VA_ARGS__))
