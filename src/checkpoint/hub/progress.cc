#include "checkpoint/hub/progress.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/log_form.h"
#include "base/log_output.h"
#include "base/system.h"

namespace lockstep::hub {
namespace {

constexpr Seconds kBarInterval{0.1};
constexpr Seconds kLineInterval{10};
constexpr int kBarWidth = 24;
constexpr const char* kEraseLine = "\r\x1B[K";

}  // namespace

Progress::Progress(std::string name, std::int64_t done, std::int64_t total)
    : name_(std::move(name)),
      first_(done),
      total_(total),
      terminal_(isatty(STDERR_FILENO) != 0 && CurrentLogForm() == LogForm::kText) {
  LogInfo("Downloading {} ({}){}", name_, FormatBytes(total),
          done > 0 ? ", resuming after " + FormatBytes(done) : "");
}

Progress::~Progress() {
  if (drawn_) WriteLogLine(kEraseLine);
}

void Progress::Update(std::int64_t done) {
  first_ = std::min(first_, done);  // The server may have started over.
  const Seconds now = SteadyNow();
  if (now - reported_ < (terminal_ ? kBarInterval : kLineInterval)) return;
  reported_ = now;

  const auto rate = static_cast<std::int64_t>((done - first_) / (now - started_).count());
  const std::string figures =
      fmt::format("{}% of {}, {}/s", done * 100 / total_, FormatBytes(total_), FormatBytes(rate));
  if (!terminal_) {
    LogInfo("Downloading {}: {}", name_, figures);
    return;
  }
  const std::string filled(done * kBarWidth / total_, '#');
  WriteLogLine(fmt::format("{}[{:<{}}] {}", kEraseLine, filled, kBarWidth, figures));
  drawn_ = true;
}

}  // namespace lockstep::hub
