#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>

// Remembers the hashes of large parts of files from one start to the next, as git's index does.
namespace lockstep {

// Tells one state of a file from any other. No program can set `changed`, which every write moves.
struct FileStamp {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::int64_t size = 0;
  std::int64_t written = 0;  // Both times are in nanoseconds since 1970.
  std::int64_t changed = 0;
};

// All of it is zero if the file is gone.
FileStamp StampOf(const std::filesystem::path& path);

// lockstep/hashes under XDG_CACHE_HOME or ~/.cache. It is empty if neither is known.
std::filesystem::path DefaultMemoFolder();

// Returns what `compute` gave for the same bytes of the same file, or else calls it. A folder that
// is empty or cannot be written only costs that time.
std::uint64_t RecallHash(const std::filesystem::path& folder, const FileStamp& file,
                         std::size_t offset, std::size_t size,
                         const std::function<std::uint64_t()>& compute);

}  // namespace lockstep
