#include "checkpoint/hash_memo.h"

#include <sys/stat.h>

#include <chrono>
#include <fstream>
#include <system_error>

#include <fmt/core.h>

#include "base/system.h"
#include "checkpoint/digest.h"

namespace lockstep {
namespace {

std::int64_t NanosecondsOf(const timespec& time) {
  return std::int64_t{time.tv_sec} * 1'000'000'000 + time.tv_nsec;
}

// Some file systems count time in steps of two seconds, within which a write would not show.
bool HasSettled(const FileStamp& file) {
  const auto age =
      std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(file.changed);
  return file.changed > 0 && age > std::chrono::seconds(3);
}

}  // namespace

FileStamp StampOf(const std::filesystem::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {};
  return {status.st_dev, status.st_ino, status.st_size, NanosecondsOf(status.st_mtim),
          NanosecondsOf(status.st_ctim)};
}

std::filesystem::path DefaultMemoFolder() {
  if (const auto cache = GetEnv("XDG_CACHE_HOME")) return *cache + "/lockstep/hashes";
  if (const auto home = GetEnv("HOME")) return *home + "/.cache/lockstep/hashes";
  return {};
}

std::uint64_t RecallHash(const std::filesystem::path& folder, const FileStamp& file,
                         std::size_t offset, std::size_t size,
                         const std::function<std::uint64_t()>& compute) {
  if (folder.empty() || !HasSettled(file)) return compute();
  Digest key;
  key.Add(file.device).Add(file.inode).Add(file.size).Add(file.written).Add(file.changed);
  key.Add(offset).Add(size);
  const std::filesystem::path path = folder / fmt::format("{:016x}", key.value());

  // The second number tells a whole memo from one that is damaged or still being written.
  const auto check_of = [&](std::uint64_t hash) { return Digest(key).Add(hash).value(); };
  std::uint64_t hash = 0;
  std::uint64_t check = 0;
  if (std::ifstream(path) >> hash >> check && check == check_of(hash)) return hash;

  hash = compute();
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  std::ofstream(path) << hash << ' ' << check_of(hash) << '\n';
  return hash;
}

}  // namespace lockstep
