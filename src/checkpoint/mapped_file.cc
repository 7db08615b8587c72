#include "checkpoint/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace lockstep {

MappedFile::MappedFile(std::filesystem::path path) : path_(std::move(path)) {
  // This refuses all but regular files, so the opening cannot block on a pipe.
  std::error_code error;
  size_ = std::filesystem::file_size(path_, error);
  if (!error && size_ > 0) {
    const int descriptor = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
    void* mapped =
        descriptor < 0 ? MAP_FAILED : mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (mapped == MAP_FAILED) error.assign(errno, std::generic_category());
    if (descriptor >= 0) close(descriptor);
    data_ = static_cast<std::byte*>(mapped);
  }
  if (error) throw ConfigError("Cannot read {}: {}.", path_.string(), error.message());
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

void MappedFile::Release(std::span<const std::byte> range) const {
  const std::ptrdiff_t offset = range.data() - data_;
  const std::ptrdiff_t into_page = offset % sysconf(_SC_PAGESIZE);
  madvise(data_ + offset - into_page, range.size() + into_page, MADV_DONTNEED);
}

}  // namespace lockstep
