#include "base/log.h"

#include <array>
#include <memory>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "base/ids.h"

namespace lockstep {
namespace {

struct Level {
  spdlog::level::level_enum severity;
  std::string_view name;
};

constexpr std::array<Level, 5> kLevels{{{spdlog::level::debug, "DEBUG"},
                                        {spdlog::level::info, "INFO"},
                                        {spdlog::level::warn, "WARNING"},
                                        {spdlog::level::err, "ERROR"},
                                        {spdlog::level::off, ""}}};

LogSink log_sink = nullptr;

spdlog::logger& Logger() {
  static spdlog::logger logger = [] {
    spdlog::logger made("lockstep", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%m-%d %H:%M:%S %v");
    return made;
  }();
  return logger;
}

}  // namespace

void SetLogLevel(LogLevel level) { Logger().set_level(kLevels.at(ToIndex(level)).severity); }

void SetLogSink(LogSink sink) { log_sink = sink; }

void Log(LogLevel level, std::string_view message) {
  if (log_sink != nullptr) return log_sink(level, message);
  const auto& [severity, name] = kLevels.at(ToIndex(level));
  if (!Logger().should_log(severity)) return;
  const std::string line = fmt::format("{} {}", name, EscapeControls(message));
  Logger().log(severity, spdlog::string_view_t(line));
}

std::string EscapeControls(std::string_view text) {
  std::string escaped;
  escaped.reserve(text.size());
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7f) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else {
      escaped += c;
    }
  }
  return escaped;
}

}  // namespace lockstep
