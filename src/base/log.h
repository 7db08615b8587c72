#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

namespace lockstep {

enum class LogLevel { kDebug, kInfo, kWarning, kError, kOff };

void SetLogLevel(LogLevel level);

// Writes one line to standard error. Control characters are escaped, so text from a client or a
// file cannot forge a line or drive the terminal. Any thread.
void Log(LogLevel level, std::string_view message);

// Hands every line to `sink` instead, whatever its level. Call it before any other thread starts.
using LogSink = void (*)(LogLevel level, std::string_view message);
void SetLogSink(LogSink sink);

// `text` with its control characters written as \xNN.
std::string EscapeControls(std::string_view text);

template <typename... Args>
void LogDebug(fmt::format_string<Args...> format, Args&&... args) {
  Log(LogLevel::kDebug, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void LogInfo(fmt::format_string<Args...> format, Args&&... args) {
  Log(LogLevel::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void LogWarning(fmt::format_string<Args...> format, Args&&... args) {
  Log(LogLevel::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void LogError(fmt::format_string<Args...> format, Args&&... args) {
  Log(LogLevel::kError, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace lockstep
