#pragma once

#include <cstdint>
#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>
#include <system_error>

namespace lockstep::hub {

// A ConfigError whose remedy fits `error`: a full disk, or a folder that cannot be written.
[[noreturn]] void ThrowDiskError(const std::filesystem::path& path, std::error_code error);

void CreateParents(const std::filesystem::path& file);
void Rename(const std::filesystem::path& from, const std::filesystem::path& to);

// A file in the cache, created along with its folders if need be. Throws ConfigError.
class DiskFile {
 public:
  explicit DiskFile(std::filesystem::path path);
  ~DiskFile();
  DiskFile(const DiskFile&) = delete;
  DiskFile& operator=(const DiskFile&) = delete;

  // Waits until no other process holds the file, and then holds it until destruction. Throws if
  // `stop` ends the wait.
  void Lock(const std::stop_token& stop);

  std::int64_t Size() const;
  std::string Sha256() const;  // In hexadecimal.

  void Write(std::int64_t position, std::string_view bytes);
  void Clear();

  // Flushes first, so that after a crash `path` is whole or absent.
  void MoveTo(const std::filesystem::path& path);

 private:
  [[noreturn]] void Fail() const;

  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace lockstep::hub
