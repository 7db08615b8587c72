#include "base/log.h"

#include <array>
#include <bit>
#include <memory>
#include <mutex>

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include "base/ids.h"
#include "base/log_form.h"
#include "base/log_output.h"

namespace lockstep {
namespace {

constexpr std::array kSeverities{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                 spdlog::level::err, spdlog::level::off};

LogSink log_sink = nullptr;

class OutputSink final : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    WriteLogLine({line.data(), line.size()});
  }
  void flush_() override {}
};

spdlog::logger& Logger() {
  static spdlog::logger logger = [] {
    spdlog::logger made("lockstep", std::make_shared<OutputSink>());
    made.set_pattern("%m-%d %H:%M:%S %v");
    // The usual handler would write to standard error, and could block there.
    made.set_error_handler([](const std::string& /*why*/) {});
    return made;
  }();
  return logger;
}

// C0 and C1 controls, the separators of lines and paragraphs, and what reorders the text after it.
bool IsControl(char32_t c) {
  return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x2028 && c <= 0x202e) ||
         (c >= 0x2066 && c <= 0x2069);
}

// The length of the character that `text` begins with, or zero if that is a control or not UTF-8.
std::size_t PrintableLength(std::string_view text) {
  constexpr std::array<char32_t, 5> kLeastOfLength{0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text.front());
  const std::size_t length = std::countl_one(lead);
  if (length == 0) return IsControl(lead) ? 0 : 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  char32_t c = lead & (0x7f >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    c = c << 6 | (next & 0x3f);
  }
  const bool valid = c >= kLeastOfLength[length] && c <= 0x10ffff && (c < 0xd800 || c > 0xdfff);
  return valid && !IsControl(c) ? length : 0;
}

}  // namespace

void SetLogLevel(LogLevel level) { Logger().set_level(kSeverities.at(ToIndex(level))); }

void SetLogSink(LogSink sink) { log_sink = sink; }

void Log(LogLevel level, std::string_view message) {
  if (log_sink != nullptr) return log_sink(level, message);
  const auto severity = kSeverities.at(ToIndex(level));
  if (!Logger().should_log(severity)) return;
  if (CurrentLogForm() == LogForm::kJson) return LogBare({level}, message);
  const std::string line = fmt::format("{} {}", NameOf(level), EscapeControls(message));
  Logger().log(severity, spdlog::string_view_t(line));
}

std::string EscapeControls(std::string_view text) {
  std::string escaped;
  escaped.reserve(text.size());
  while (!text.empty()) {
    const std::size_t length = PrintableLength(text);
    if (length > 0) {
      escaped += text.substr(0, length);
    } else {
      escaped += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    }
    text.remove_prefix(length > 0 ? length : 1);
  }
  return escaped;
}

}  // namespace lockstep
