#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "checkpoint/checkpoint.h"
#include "executor/executor_options.h"
#include "service/drafter_catalogue.h"
#include "service/drafter_download.h"
#include "service/service_options.h"

namespace lockstep {

// Finds the drafters that are to be had for a launch line that names none. In order, they are the
// checkpoint's MTP head, those of the catalogue that the hub's cache has, and "self". The ranks
// load the first that suits their device and fits: see executor/load/drafter_candidates.h.
//
// A start calls the methods in the order in which they stand here. None throws because of a
// drafter, and with a launch line that leaves nothing to choose they do nothing.
class DrafterChoice {
 public:
  explicit DrafterChoice(const ServiceOptions& options);

  // Begins to download a drafter of the model's own publisher, if the model came by hub id and the
  // cache has no other. It may have a sixth of `model_bytes`. Only the first call counts.
  void BeginDownload(std::int64_t model_bytes);

  // Waits for that download as long as a start may, or until it ends.
  void AwaitDownloadBriefly(bool model_was_downloaded);
  void AwaitDownload();

  // The candidates for ExecutorOptions. `check` throws if a drafter cannot serve the model.
  std::vector<DrafterOptions> Candidates(const std::function<void(const Checkpoint&)>& check);

  // Takes note of the candidate that was loaded, if any. Logs a better one that a flag would get.
  void Settle(std::optional<int> candidate);

  // The hub id or the method of the drafter that was loaded unasked, or empty.
  const std::string& chosen() const { return chosen_; }

  struct CachedDrafter {
    std::string id;
    std::filesystem::path folder;
  };

  // The catalogue's drafters for this model that the cache has, and the ids of those that it lacks.
  std::vector<CachedDrafter> Cached() const;
  std::vector<std::string> Missing() const;

 private:
  std::optional<std::filesystem::path> Find(const CatalogueEntry& entry) const;

  Seconds began_ = SteadyNow();
  std::string model_;
  HubOptions hub_;
  bool chooses_ = false;
  bool adaptive_ = false;
  bool on_one_host_ = false;
  bool waited_in_vain_ = false;
  std::vector<CatalogueEntry> entries_;
  std::unique_ptr<DrafterDownload> download_;
  std::vector<std::string> names_;  // Of the candidates.
  std::string chosen_;
};

}  // namespace lockstep
