#include "checkpoint/hub/disk.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include <openssl/evp.h>

#include "base/check.h"
#include "base/error.h"
#include "base/log.h"

namespace lockstep::hub {

namespace fs = std::filesystem;

void ThrowDiskError(const fs::path& path, std::error_code error) {
  const bool full = error.value() == ENOSPC || error.value() == EDQUOT;
  throw ConfigError("Cannot write {}: {}. {}, or set HF_HOME or --download-dir to another place.",
                    path.string(), error.message(),
                    full ? "Free some space" : "Make the folder writable");
}

void CreateParents(const fs::path& file) {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  if (error) ThrowDiskError(file, error);
}

void Rename(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::rename(from, to, error);
  if (error) ThrowDiskError(to, error);
}

DiskFile::DiskFile(fs::path path) : path_(std::move(path)) {
  CreateParents(path_);
  descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (descriptor_ < 0) Fail();
}

DiskFile::~DiskFile() { close(descriptor_); }

void DiskFile::Lock(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kPause{50};
  // Some network file systems have no locks. Competing processes then write the same bytes at the
  // same offsets.
  const auto is_taken = [this] {
    return flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  };
  if (!is_taken()) return;
  LogInfo("Waiting for another download of the same file, which holds {}", path_.string());
  while (is_taken()) {
    if (stop.stop_requested()) throw ConfigError("Another download holds {}.", path_.string());
    std::this_thread::sleep_for(kPause);
  }
}

std::int64_t DiskFile::Size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) Fail();
  return status.st_size;
}

std::string DiskFile::Sha256() const {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  CHECK(hash && EVP_DigestInit_ex(hash.get(), EVP_sha256(), nullptr), "OpenSSL has no SHA-256");
  std::vector<char> chunk(1 << 20);
  for (off_t position = 0;;) {
    const ssize_t count = pread(descriptor_, chunk.data(), chunk.size(), position);
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) Fail();
    EVP_DigestUpdate(hash.get(), chunk.data(), count);
    position += count;
  }
  std::array<unsigned char, 32> digest{};
  EVP_DigestFinal_ex(hash.get(), digest.data(), nullptr);
  std::string hex;
  for (const unsigned char byte : digest) hex += fmt::format("{:02x}", byte);
  return hex;
}

void DiskFile::Write(std::int64_t position, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), position);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) Fail();
    bytes.remove_prefix(count);
    position += count;
  }
}

void DiskFile::Clear() {
  if (ftruncate(descriptor_, 0) != 0) Fail();
}

void DiskFile::MoveTo(const fs::path& path) {
  if (fsync(descriptor_) != 0 && errno != EINVAL) Fail();
  Rename(path_, path);
  path_ = path;
}

void DiskFile::Fail() const { ThrowDiskError(path_, {errno, std::generic_category()}); }

}  // namespace lockstep::hub
