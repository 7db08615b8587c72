#include <algorithm>
#include <array>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "base/error.h"
#include "base/log.h"
#include "base/system.h"
#include "checkpoint/hub.h"
#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/names.h"
#include "checkpoint/hub/remote.h"
#include "checkpoint/hub/settings.h"
#include "checkpoint/hub/snapshot.h"
#include "checkpoint/mistral/mistral_checkpoint.h"

namespace lockstep {
namespace hub {
namespace {

namespace fs = std::filesystem;

// Throws unless `model`, which is not a folder, can be meant as a hub id.
void CheckIsRepoId(const std::string& model) {
  std::error_code error;
  if (fs::exists(model, error)) {
    throw ConfigError("{} is a file. Give the folder that holds config.json and the safetensors.",
                      model);
  }
  constexpr std::array kFileEndings = {".safetensors", ".gguf", ".bin", ".json"};
  if (!IsRepoId(model) ||
      std::ranges::any_of(kFileEndings, [&](const char* end) { return model.ends_with(end); })) {
    throw ConfigError(
        "Cannot open the folder '{}': {}. Give a model's folder, or a hub id such as OWNER/NAME.",
        model, error ? error.message() : "it does not exist");
  }
}

class Resolver {
 public:
  Resolver(const std::string& repo, const HubOptions& options, HubFiles files, Settings settings,
           WeightsObserver before_weights)
      : repo_(repo),
        revision_(options.revision),
        layout_(options.layout),
        files_(files),
        settings_(std::move(settings)),
        before_weights_(std::move(before_weights)),
        cache_(settings_.cache, repo) {}

  fs::path Resolve() const {
    std::optional<Snapshot> cached;
    if (const auto commit = cache_.CommitOf(revision_)) cached.emplace(cache_, *commit, layout_);
    const std::optional<std::string> missing = cached ? cached->FirstMissing(files_) : kConfigFile;

    if (missing && settings_.offline) {
      throw ConfigError(
          "'{}' is not a folder, and the cache in {} lacks {} of its revision '{}'. "
          "Unset HF_HUB_OFFLINE to download it, or set HF_HOME to a cache that has it.",
          repo_, settings_.cache.string(), *missing, revision_);
    }
    if (settings_.offline) {
      WarnOfUnsettled(*cached, "the hub could not be asked for");
      return cached->folder();
    }
    if (!missing && IsCommit(revision_) && cached->Unsettled(files_).empty()) {
      return cached->folder();
    }

    Remote remote(settings_, repo_);
    if (missing) return Update(cached, remote.FindCommit(revision_, kConfigFile), remote);
    try {
      remote.set_hurried(true);
      const std::string commit = remote.FindCommit(revision_, kConfigFile);
      remote.set_hurried(false);
      if (commit != cached->commit()) return Update(cached, commit, remote);
    } catch (const ConfigError& error) {
      return FallBack(*cached, error);
    }
    // The hub answers, so a file of this commit that it refuses or cannot send stops the start.
    return Update(cached, cached->commit(), remote);
  }

 private:
  fs::path FallBack(const Snapshot& cached, const ConfigError& error) const {
    LogWarning("Using the cached commit {} of {}, which could not be brought up to date: {}",
               cached.commit(), repo_, error.what());
    WarnOfUnsettled(cached, "the hub could not be asked for");
    return cached.folder();
  }

  void WarnOfUnsettled(const Snapshot& snapshot, std::string_view reason) const {
    if (const std::vector<std::string> names = snapshot.Unsettled(files_); !names.empty()) {
      LogWarning("{} is taken to have none of these files, which {}: {}.", repo_, reason,
                 fmt::join(names, ", "));
    }
  }

  fs::path Update(const std::optional<Snapshot>& cached, const std::string& commit,
                  Remote& remote) const {
    const Snapshot latest(cache_, commit, layout_);
    latest.Fill(files_, remote, before_weights_);
    if (const auto missing = latest.FirstMissing(files_)) {
      throw ConfigError(
          "The hub does not offer {} of {} at revision '{}'. Use a model or revision that has a "
          "config.json and weights in safetensors or pytorch_model.bin, or a token that may read "
          "them.{}",
          *missing, repo_, revision_,
          layout_ == ModelLayout::kMistral
              ? " Leave out --config-format and --load-format for those."
              : "");
    }
    // The revision stays with a commit that has its weights until the next one has them too.
    if (!cached || !latest.FirstMissing(HubFiles::kAll) || cached->FirstMissing(HubFiles::kAll)) {
      cache_.SetCommit(revision_, latest.commit());
    }
    if (remote.is_mirror()) WarnOfUnsettled(latest, "the mirror does not offer");
    return latest.folder();
  }

  std::string repo_;
  std::string revision_;
  ModelLayout layout_;
  HubFiles files_;
  Settings settings_;
  WeightsObserver before_weights_;
  RepoCache cache_;
};

// Returns the path that OpenCheckpoint takes for the model in `folder`.
fs::path InLayout(const fs::path& folder, ModelLayout layout) {
  std::error_code absent;
  const bool only_params =
      !exists(symlink_status(folder / kConfigFile, absent)) && exists(folder / kParamsFile, absent);
  const bool mistral = layout == ModelLayout::kAuto ? only_params : layout == ModelLayout::kMistral;
  return mistral ? folder / kParamsFile : folder;
}

void CheckLimits(std::int64_t bytes, const DownloadLimits& limits, const fs::path& cache) {
  if (bytes > limits.max_bytes) {
    throw ConfigError("Its weights have {}, and at most {} are downloaded unasked.",
                      FormatBytes(bytes), FormatBytes(limits.max_bytes));
  }
  std::error_code unknown;
  const fs::space_info space = fs::space(cache, unknown);
  if (unknown || space.capacity == 0) return;
  if (std::cmp_less(space.available, bytes + limits.keep_free_bytes)) {
    throw ConfigError("It would leave less than {} free on the disk of {}.",
                      FormatBytes(limits.keep_free_bytes), cache.string());
  }
}

}  // namespace
}  // namespace hub

std::filesystem::path ResolveModel(const std::string& model, HubFiles files,
                                   const HubOptions& options,
                                   const WeightsObserver& before_weights) {
  std::error_code absent;
  if (std::filesystem::is_directory(model, absent)) return hub::InLayout(model, options.layout);
  hub::CheckIsRepoId(model);
  if (!hub::IsRelativeName(options.revision)) {
    throw ConfigError("'{}' is not a revision. Give --revision a branch, a tag or a commit.",
                      options.revision);
  }
  const hub::Resolver resolver(model, options, files, hub::ReadSettings(options), before_weights);
  return hub::InLayout(resolver.Resolve(), options.layout);
}

std::optional<std::filesystem::path> FindInCache(const std::string& repo,
                                                 const HubOptions& options) {
  const hub::RepoCache cache(hub::ReadSettings(options).cache, repo);
  const std::optional<std::string> commit = cache.CommitOf(options.revision);
  if (!commit) return std::nullopt;
  const hub::Snapshot snapshot(cache, *commit, options.layout);
  if (snapshot.FirstMissing(HubFiles::kAll)) return std::nullopt;
  return hub::InLayout(snapshot.folder(), options.layout);
}

bool IsHubOffline() { return hub::IsOffline(); }

void DownloadQuietly(const std::string& repo, const HubOptions& options,
                     const DownloadLimits& limits, std::stop_token stop) {
  hub::Settings settings = hub::ReadSettings(options);
  settings.quiet = std::move(stop);
  const auto check = [&](std::int64_t bytes) { hub::CheckLimits(bytes, limits, settings.cache); };
  hub::Resolver(repo, options, HubFiles::kAll, settings, check).Resolve();
}

}  // namespace lockstep
