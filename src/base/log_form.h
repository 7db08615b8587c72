#pragma once

#include <string_view>

#include <fmt/format.h>

#include "base/log.h"

// Whether a line of the log is text or a JSON object. Any thread may call these.
namespace lockstep {

enum class LogForm { kText, kJson };

void SetLogForm(LogForm form);
LogForm CurrentLogForm();

// What a line is apart from its message.
struct LineKind {
  LogLevel level = LogLevel::kInfo;
  std::string_view prefix;               // What precedes the message in text.
  std::string_view logger = "lockstep";  // The "name" in JSON.
};

// Appends one line, with its end, in the current form. `message` has been through EscapeControls.
// It allocates only if `line` must grow.
void AppendLogLine(const LineKind& kind, std::string_view message, fmt::memory_buffer& line);

// Writes one line whatever the log's level, and in text without the time: either another program
// wrote it, or scripts expect uvicorn's form. Control characters are escaped.
void LogBare(const LineKind& kind, std::string_view message);

inline constexpr std::string_view kUvicornPrefix = "INFO:     ";

// "WARNING".
std::string_view NameOf(LogLevel level);

}  // namespace lockstep
