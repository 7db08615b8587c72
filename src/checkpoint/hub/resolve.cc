#include <algorithm>
#include <array>
#include <string_view>
#include <system_error>
#include <vector>

#include <fmt/format.h>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/hub.h"
#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/names.h"
#include "checkpoint/hub/remote.h"
#include "checkpoint/hub/settings.h"
#include "checkpoint/hub/snapshot.h"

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
  Resolver(const std::string& repo, HubFiles files, const HubOptions& options)
      : repo_(repo),
        revision_(options.revision),
        files_(files),
        settings_(ReadSettings(options)),
        cache_(settings_.cache, repo) {}

  fs::path Resolve() const {
    std::optional<Snapshot> cached;
    if (const auto commit = cache_.CommitOf(revision_)) cached.emplace(cache_, *commit);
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
    const Snapshot latest(cache_, commit);
    latest.Fill(files_, remote);
    if (const auto missing = latest.FirstMissing(files_)) {
      throw ConfigError(
          "The hub does not offer {} of {} at revision '{}'. Use a model or revision that has a "
          "config.json and weights in safetensors or pytorch_model.bin, or a token that may read "
          "them.",
          *missing, repo_, revision_);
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
  HubFiles files_;
  Settings settings_;
  RepoCache cache_;
};

}  // namespace
}  // namespace hub

std::filesystem::path ResolveModel(const std::string& model, HubFiles files,
                                   const HubOptions& options) {
  std::error_code absent;
  if (std::filesystem::is_directory(model, absent)) return model;
  hub::CheckIsRepoId(model);
  if (!hub::IsRelativeName(options.revision)) {
    throw ConfigError("'{}' is not a revision. Give --revision a branch, a tag or a commit.",
                      options.revision);
  }
  return hub::Resolver(model, files, options).Resolve();
}

}  // namespace lockstep
