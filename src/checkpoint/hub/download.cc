#include "checkpoint/hub/download.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <stop_token>
#include <system_error>

#include "base/system.h"
#include "checkpoint/hub/disk.h"
#include "checkpoint/hub/names.h"
#include "checkpoint/hub/progress.h"
#include "checkpoint/hub/retry.h"

namespace lockstep::hub {
namespace {

namespace fs = std::filesystem;

// -1 if there is no such file.
std::int64_t SizeOf(const fs::path& file) {
  std::error_code absent;
  return static_cast<std::int64_t>(fs::file_size(file, absent));
}

void CheckSpace(std::span<const RemoteFile> files, const RepoCache& cache) {
  std::uintmax_t needed = 0;
  for (const RemoteFile& file : files) {
    if (SizeOf(cache.Blob(file.etag)) == file.size) continue;
    needed +=
        file.size - std::clamp<std::int64_t>(SizeOf(cache.PartialBlob(file.etag)), 0, file.size);
  }
  if (needed == 0) return;
  CreateParents(cache.Blob(files.front().etag));
  std::error_code unknown;
  const fs::space_info space = fs::space(cache.folder(), unknown);
  // Mounted object stores report no capacity at all.
  if (unknown || space.capacity == 0 || needed <= space.available) return;
  throw ConfigError(
      "The download needs {}, but the disk of {} has {} free. Free some space, or set HF_HOME or "
      "--download-dir to another place.",
      FormatBytes(static_cast<std::int64_t>(needed)), cache.folder().string(),
      FormatBytes(static_cast<std::int64_t>(space.available)));
}

void Extend(const RemoteFile& file, Remote& remote, DiskFile& partial) {
  std::optional<Progress> progress;
  if (!remote.settings().quiet) progress.emplace(file.name, partial.Size(), file.size);
  remote.Read(file, partial.Size(), [&](std::int64_t position, std::string_view part) {
    if (part.empty()) return;
    const std::int64_t end = position + std::ssize(part);
    if (position == 0 || end > file.size) partial.Clear();
    if (end > file.size) {
      throw ConfigError(
          "{} is longer than the {} bytes announced. Check HF_ENDPOINT and any proxy.", file.name,
          file.size);
    }
    partial.Write(position, part);
    if (progress) progress->Update(end);
  });
  if (partial.Size() < file.size) {
    throw TransientError("{} ended after {} of {} bytes. Start again to resume.", file.name,
                         partial.Size(), file.size);
  }
}

// The hub gives no SHA-256 for a small file, so nothing would show that its first part was a
// proxy's page. Fetching it whole costs little.
bool MayResume(const RemoteFile& file) {
  constexpr std::int64_t kLargestSmallFile = std::int64_t{16} << 20;
  return IsSha256(file.etag) || file.size > kLargestSmallFile;
}

void Complete(const RemoteFile& file, Remote& remote, DiskFile& partial) {
  Retry retry;
  for (std::int64_t furthest = partial.Size(); partial.Size() < file.size;) {
    try {
      Extend(file, remote, partial);
    } catch (const TransientError& error) {
      if (remote.settings().quiet) throw;
      retry.After(error, /*progress=*/partial.Size() > furthest);
      furthest = std::max(furthest, partial.Size());
      if (!MayResume(file)) partial.Clear();
    }
  }
}

void DownloadBlob(const RemoteFile& file, Remote& remote, const RepoCache& cache) {
  DiskFile partial(cache.PartialBlob(file.etag));
  if (partial.Size() > file.size || !MayResume(file)) partial.Clear();
  while (true) {
    const bool inherited = partial.Size() > 0;
    Complete(file, remote, partial);
    if (!IsSha256(file.etag) || partial.Sha256() == file.etag) break;
    partial.Clear();
    // A crash can leave wrong bytes in a partial file, so a resumed download that is wrong is
    // fetched once more.
    if (!inherited) {
      throw ConfigError(
          "{} arrived damaged: its SHA-256 is not {}. Start again, and check HF_ENDPOINT and any "
          "proxy if this recurs.",
          file.name, file.etag);
    }
  }
  partial.MoveTo(cache.Blob(file.etag));
}

}  // namespace

void Download(std::span<const RemoteFile> files, Remote& remote, const RepoCache& cache) {
  CheckSpace(files, cache);
  for (const RemoteFile& file : files) {
    DiskFile lock(cache.LockFile(file.etag));
    lock.Lock(remote.settings().quiet.value_or(std::stop_token()));
    if (cache.Has(file.commit, file.name)) continue;
    if (SizeOf(cache.Blob(file.etag)) != file.size) DownloadBlob(file, remote, cache);
    cache.Link(file.commit, file.name, file.etag);
  }
}

}  // namespace lockstep::hub
