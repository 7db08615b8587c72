#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "checkpoint/hub.h"
#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/remote.h"

namespace lockstep::hub {

// Knows which files make a model, and which of them the cache has of one commit. Borrows the cache.
class Snapshot {
 public:
  Snapshot(const RepoCache& cache, std::string commit, ModelLayout layout = ModelLayout::kAuto)
      : cache_(&cache), commit_(std::move(commit)), layout_(layout) {}

  const std::string& commit() const { return commit_; }
  std::filesystem::path folder() const { return cache_->Snapshot(commit_); }

  // A file without which the snapshot cannot serve, if one is missing.
  std::optional<std::string> FirstMissing(HubFiles files) const;

  // The files that would be read if they were here, and that the hub has not said are absent.
  // Other tools fetch only what they need, and a mirror's answer is not recorded.
  std::vector<std::string> Unsettled(HubFiles files) const;

  // Downloads what is missing. Throws ConfigError.
  void Fill(HubFiles files, Remote& remote, const WeightsObserver& before_weights) const;

 private:
  bool Has(const std::string& name) const { return cache_->Has(commit_, name); }
  bool IsMistral() const;
  const char* ConfigFile() const;
  std::span<const char* const> WeightForms() const;
  bool IsNeeded(std::string_view name) const;
  bool IsSettled(const std::string& name) const;
  void Settle(const std::string& name, Remote& remote, const WeightsObserver& before = {}) const;
  void FillShards(const std::string& index, Remote& remote, const WeightsObserver& before) const;

  const RepoCache* cache_;
  std::string commit_;
  ModelLayout layout_;
};

}  // namespace lockstep::hub
