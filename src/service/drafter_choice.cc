#include "service/drafter_choice.h"

#include <algorithm>
#include <exception>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/log.h"
#include "executor/load/drafter_candidates.h"

namespace lockstep {
namespace {

// A drafter is downloaded unasked only if the model is at least so many times its size.
constexpr int kLeastSizeRatio = 6;
// How long the hub may hold up a start, beyond the download of the model itself.
constexpr Seconds kDownloadPatience{3};

}  // namespace

DrafterChoice::DrafterChoice(const ServiceOptions& options)
    : model_(options.model),
      hub_{.cache = options.hub.cache, .token = options.hub.token},
      chooses_(options.speculation.enabled() && !options.names_drafter() &&
               !options.executor.dummy_weights),
      adaptive_(options.speculation.adaptive),
      on_one_host_(!options.workers || options.workers->nodes == 1) {
  if (chooses_ && adaptive_) entries_ = FindInCatalogue(model_);
}

void DrafterChoice::BeginDownload(std::int64_t model_bytes) {
  if (download_ || entries_.empty() || !on_one_host_ || IsHubOffline()) return;
  if (std::error_code absent; std::filesystem::is_directory(model_, absent)) return;
  const auto own = std::ranges::find_if(entries_, [&](const CatalogueEntry& entry) {
    return !entry.model_has_mtp && HaveOnePublisher(entry.drafter, model_);
  });
  if (own == entries_.end() || !Cached().empty()) return;
  // The model may still be on its way, and the disk must have room for that.
  const DownloadLimits limits{.max_bytes = model_bytes / kLeastSizeRatio,
                              .keep_free_bytes = model_bytes};
  LogInfo("Downloading {} as the model's drafter. To go without it, pass --spec-method ngram.",
          own->drafter);
  download_ = std::make_unique<DrafterDownload>(own->drafter, hub_, limits);
}

// If the model was in the cache, a silent hub has already used up the patience in the look-up of
// its revision.
void DrafterChoice::AwaitDownloadBriefly(bool model_was_downloaded) {
  const Seconds spent = model_was_downloaded ? Seconds{} : SteadyNow() - began_;
  waited_in_vain_ = download_ && !download_->Await(kDownloadPatience - spent);
}

void DrafterChoice::AwaitDownload() {
  if (download_) download_->Await(std::nullopt);
}

std::vector<DrafterOptions> DrafterChoice::Candidates(
    const std::function<void(const Checkpoint&)>& check) {
  names_.clear();
  std::vector<DrafterOptions> candidates;
  if (!chooses_) return candidates;
  const auto add = [&](DrafterOptions candidate, std::string_view name) {
    candidates.push_back(std::move(candidate));
    names_.emplace_back(name);
  };
  add({DraftMethod::kMtp}, NameOf(DraftMethod::kMtp));
  for (const CatalogueEntry& entry : entries_) {
    // Another host's cache may lack the drafter, and nobody has asked that host to download it.
    const DrafterOptions candidate{.folder = on_one_host_ ? Find(entry) : std::nullopt};
    if (!candidate.folder) continue;
    try {
      check(*OpenCheckpoint(*candidate.folder));
      add(candidate, entry.drafter);
    } catch (const std::exception& error) {
      LogLeftOut(candidate, error.what());
    }
  }
  // With a pinned length, nothing would stop a drafter that does not pay. And the copy takes
  // seconds to make, which a start that has waited for the hub no longer has to spare.
  if (adaptive_ && !waited_in_vain_) add({DraftMethod::kSelf}, NameOf(DraftMethod::kSelf));
  return candidates;
}

void DrafterChoice::Settle(std::optional<int> candidate) {
  if (candidate) chosen_ = names_.at(*candidate);
  if (chosen_ == NameOf(DraftMethod::kMtp)) return;
  for (const CatalogueEntry& entry : entries_) {
    if (entry.drafter == chosen_) return;
    // The log already says what became of these.
    if ((download_ && download_->drafter() == entry.drafter) || (on_one_host_ && Find(entry))) {
      continue;
    }
    return LogInfo(
        "The drafter {0} may be faster for this model{1}. To use it, pass --spec-model {0}.",
        entry.drafter,
        entry.has_been_loaded ? "" : ", though Lockstep has not been tested with it");
  }
}

std::vector<DrafterChoice::CachedDrafter> DrafterChoice::Cached() const {
  std::vector<CachedDrafter> cached;
  for (const CatalogueEntry& entry : entries_) {
    if (auto folder = Find(entry)) cached.push_back({entry.drafter, std::move(*folder)});
  }
  return cached;
}

std::vector<std::string> DrafterChoice::Missing() const {
  std::vector<std::string> ids;
  for (const CatalogueEntry& entry : entries_) {
    if (!Find(entry)) ids.push_back(entry.drafter);
  }
  return ids;
}

// A model in a folder starts even if the hub's settings are wrong, or its cache cannot be read.
std::optional<std::filesystem::path> DrafterChoice::Find(const CatalogueEntry& entry) const {
  try {
    return FindInCache(entry.drafter, hub_);
  } catch (const std::exception& error) {
    LogDebug("The cache could not be searched for {}. {}", entry.drafter, error.what());
    return std::nullopt;
  }
}

}  // namespace lockstep
