#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>

#include "checkpoint/hub.h"
#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/remote.h"

namespace lockstep::hub {

inline constexpr const char* kConfigFile = "config.json";

// Knows which files make a model, and which of them the cache has of one commit. Borrows the cache.
class Snapshot {
 public:
  Snapshot(const RepoCache& cache, std::string commit)
      : cache_(&cache), commit_(std::move(commit)) {}

  const std::string& commit() const { return commit_; }
  std::filesystem::path folder() const { return cache_->Snapshot(commit_); }

  // A file without which the snapshot cannot serve, if one is missing.
  std::optional<std::string> FirstMissing(HubFiles files) const;

  // Whether each optional file is either here or known not to exist. Other tools fetch only what
  // they need, and do not always record what they found absent.
  bool IsSettled() const;

  // Downloads what is missing. Throws ConfigError.
  void Fill(HubFiles files, Remote& remote) const;

 private:
  bool Has(const std::string& name) const { return cache_->Has(commit_, name); }
  bool IsSettled(const std::string& name) const;
  void Settle(const RemoteFile& file, Remote& remote) const;
  void FillWeights(Remote& remote) const;

  const RepoCache* cache_;
  std::string commit_;
};

}  // namespace lockstep::hub
