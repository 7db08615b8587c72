#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace lockstep::hub {

// One repository in the cache that huggingface_hub defines:
//
//   models--OWNER--NAME/blobs/ETAG              a file's content
//   models--OWNER--NAME/snapshots/COMMIT/FILE   a relative link to a blob
//   models--OWNER--NAME/.no_exist/COMMIT/FILE   a mark: the commit has no such file
//   models--OWNER--NAME/refs/REVISION           the commit that a branch or tag named
//   .locks/models--OWNER--NAME/ETAG.lock        held while a blob is written and linked
//
// Arguments must have passed the checks in names.h. Writing throws ConfigError.
class RepoCache {
 public:
  RepoCache(const std::filesystem::path& root, const std::string& repo);

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path Snapshot(const std::string& commit) const;
  std::filesystem::path Blob(const std::string& etag) const;
  std::filesystem::path PartialBlob(const std::string& etag) const;
  std::filesystem::path LockFile(const std::string& etag) const;

  std::optional<std::string> CommitOf(const std::string& revision) const;
  void SetCommit(const std::string& revision, const std::string& commit) const;

  bool Has(const std::string& commit, const std::string& name) const;
  void Link(const std::string& commit, const std::string& name, const std::string& etag) const;

  // Every tool that shares the cache trusts a mark, and never asks the hub again. An empty mark may
  // have come from a proxy's answer, so ours contain the hub's answer, and only those count as
  // confirmed.
  bool IsMarkedAbsent(const std::string& commit, const std::string& name) const;
  bool IsConfirmedAbsent(const std::string& commit, const std::string& name) const;

  // These two do nothing in a cache that cannot be written, since a mark only saves a request.
  void MarkAbsent(const std::string& commit, const std::string& name) const;
  void Unmark(const std::string& commit, const std::string& name) const;

 private:
  std::filesystem::path Mark(const std::string& commit, const std::string& name) const;

  std::filesystem::path folder_;
};

}  // namespace lockstep::hub
