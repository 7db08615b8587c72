#include "service/drafter_download.h"

#include <exception>
#include <utility>

#include "base/log.h"

namespace lockstep {

DrafterDownload::DrafterDownload(std::string drafter, const HubOptions& hub,
                                 const DownloadLimits& limits)
    : drafter_(std::move(drafter)),
      thread_([this, hub, limits](const std::stop_token& stop) { Run(hub, limits, stop); }) {}

bool DrafterDownload::Await(std::optional<Seconds> patience) {
  std::unique_lock lock(mutex_);
  const auto has_ended = [this] { return ended_; };
  if (!patience) {
    changed_.wait(lock, has_ended);
    return true;
  }
  late_ = !changed_.wait_for(lock, *patience, has_ended);
  if (late_) {
    LogInfo(
        "The drafter {} has not arrived yet, so this start goes without it. The download goes on, "
        "for the next start.",
        drafter_);
  }
  return !late_;
}

void DrafterDownload::Run(const HubOptions& hub, const DownloadLimits& limits,
                          const std::stop_token& stop) {
  std::optional<std::string> failure;
  try {
    DownloadQuietly(drafter_, hub, limits, stop);
  } catch (const std::exception& error) {
    failure = error.what();
  }
  const std::scoped_lock lock(mutex_);
  if (failure && !stop.stop_requested()) {
    LogWarning("The drafter {} was not downloaded, which changes no reply. {}", drafter_, *failure);
  } else if (!failure && late_) {
    LogInfo("The drafter {} has arrived. Start again to use it.", drafter_);
  }
  ended_ = true;
  changed_.notify_all();
}

}  // namespace lockstep
