#include "base/log_form.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <ctime>

#include "base/ids.h"
#include "base/log_output.h"

namespace lockstep {
namespace {

std::atomic<LogForm> log_form = LogForm::kText;

// The keys and the form of the time are those of Python's logging, which collectors know from vLLM.
void AppendJsonLine(const LineKind& kind, std::string_view message, fmt::memory_buffer& line) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  std::tm parts{};
  localtime_r(&now.tv_sec, &parts);
  std::array<char, 32> time{};
  std::strftime(time.data(), time.size(), "%F %T", &parts);
  fmt::format_to(fmt::appender(line),
                 R"({{"asctime":"{},{:03}","levelname":"{}","name":"{}","process":{},"message":")",
                 time.data(), now.tv_nsec / 1'000'000, NameOf(kind.level), kind.logger, getpid());
  // The message is UTF-8 without control characters, so only these two need an escape.
  for (const char c : message) {
    if (c == '"' || c == '\\') line.push_back('\\');
    line.push_back(c);
  }
  line.append(std::string_view("\"}\n"));
}

}  // namespace

void SetLogForm(LogForm form) { log_form = form; }

LogForm CurrentLogForm() { return log_form; }

void AppendLogLine(const LineKind& kind, std::string_view message, fmt::memory_buffer& line) {
  if (log_form == LogForm::kJson) return AppendJsonLine(kind, message, line);
  fmt::format_to(fmt::appender(line), "{}{}\n", kind.prefix, message);
}

void LogBare(const LineKind& kind, std::string_view message) {
  fmt::memory_buffer line;
  AppendLogLine(kind, EscapeControls(message), line);
  WriteLogLine(fmt::to_string(line));
}

std::string_view NameOf(LogLevel level) {
  constexpr std::array<std::string_view, 5> kNames{"DEBUG", "INFO", "WARNING", "ERROR", ""};
  return kNames.at(ToIndex(level));
}

}  // namespace lockstep
