#include "checkpoint/hub/cache.h"

#include <fstream>
#include <random>
#include <system_error>

#include <fmt/core.h>

#include "base/file.h"
#include "checkpoint/hub/disk.h"
#include "checkpoint/hub/names.h"
#include "checkpoint/hub/settings.h"

namespace lockstep::hub {
namespace {

namespace fs = std::filesystem;

bool IsFile(const fs::path& path) {
  std::error_code absent;
  return fs::is_regular_file(path, absent);
}

std::string FolderName(std::string repo) {
  if (const auto slash = repo.find('/'); slash != repo.npos) repo.replace(slash, 1, "--");
  return "models--" + repo;
}

}  // namespace

RepoCache::RepoCache(const fs::path& root, const std::string& repo)
    : folder_(root / FolderName(repo)) {}

fs::path RepoCache::Snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path RepoCache::Blob(const std::string& etag) const { return folder_ / "blobs" / etag; }

fs::path RepoCache::PartialBlob(const std::string& etag) const {
  return Blob(etag + ".incomplete");
}

fs::path RepoCache::LockFile(const std::string& etag) const {
  return folder_.parent_path() / ".locks" / folder_.filename() / (etag + ".lock");
}

std::optional<std::string> RepoCache::CommitOf(const std::string& revision) const {
  if (IsCommit(revision)) return revision;
  const fs::path ref = folder_ / "refs" / revision;
  const std::string commit = IsFile(ref) ? Trim(ReadTextFile(ref)) : "";
  return IsCommit(commit) ? std::optional(commit) : std::nullopt;
}

void RepoCache::SetCommit(const std::string& revision, const std::string& commit) const {
  if (IsCommit(revision) || CommitOf(revision) == commit) return;
  const fs::path ref = folder_ / "refs" / revision;
  DiskFile file(fmt::format("{}.{:08x}.tmp", ref.string(), std::random_device()()));
  file.Write(0, commit);
  file.MoveTo(ref);
}

bool RepoCache::Has(const std::string& commit, const std::string& name) const {
  return IsFile(Snapshot(commit) / name);
}

void RepoCache::Link(const std::string& commit, const std::string& name,
                     const std::string& etag) const {
  if (Has(commit, name)) return;
  const fs::path link = Snapshot(commit) / name;
  CreateParents(link);
  std::error_code error;
  fs::remove(link, error);  // It dangles if its blob was deleted.
  fs::create_symlink(Blob(etag).lexically_relative(link.parent_path()), link, error);
  if (error == std::errc::operation_not_permitted || error == std::errc::not_supported) {
    Rename(Blob(etag), link);  // On a file system without links, snapshots hold the content.
  } else if (error) {
    ThrowDiskError(link, error);
  }
}

bool RepoCache::IsMarkedAbsent(const std::string& commit, const std::string& name) const {
  return IsFile(Mark(commit, name));
}

bool RepoCache::IsConfirmedAbsent(const std::string& commit, const std::string& name) const {
  std::error_code absent;
  return fs::file_size(Mark(commit, name), absent) > 0 && !absent;
}

void RepoCache::MarkAbsent(const std::string& commit, const std::string& name) const {
  const fs::path mark = Mark(commit, name);
  std::error_code ignored;
  fs::create_directories(mark.parent_path(), ignored);
  std::ofstream(mark) << "EntryNotFound\n";
}

void RepoCache::Unmark(const std::string& commit, const std::string& name) const {
  std::error_code ignored;
  fs::remove(Mark(commit, name), ignored);
}

fs::path RepoCache::Mark(const std::string& commit, const std::string& name) const {
  return folder_ / ".no_exist" / commit / name;
}

}  // namespace lockstep::hub
