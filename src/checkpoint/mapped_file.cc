#include "checkpoint/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/ids.h"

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
  // A fault also maps the neighbours in its page table, which would add up over many tensors.
  constexpr std::size_t kPageTableSpan = 2 << 20;
  const std::size_t skew = reinterpret_cast<std::uintptr_t>(data_) % kPageTableSpan;
  const std::size_t begin = skew + (range.data() - data_);
  const std::size_t first = std::max(begin / kPageTableSpan * kPageTableSpan, skew) - skew;
  const std::size_t end = std::min(RoundUp(begin + range.size(), kPageTableSpan) - skew, size_);
  madvise(data_ + first, end - first, MADV_DONTNEED);
}

void MappedFile::Prefetch(std::span<const std::byte> range) const {
  // Linux cuts a request down to the disk's read-ahead, which is this much by default.
  constexpr std::size_t kStep = 128 << 10;
  static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t begin = range.data() - data_;
  const std::size_t end = begin + range.size();
  for (std::size_t at = begin / page * page; at < end; at += kStep) {
    madvise(data_ + at, std::min(kStep, end - at), MADV_WILLNEED);
  }
}

void MappedFile::ExpectRandomReads() const { madvise(data_, size_, MADV_RANDOM); }

}  // namespace lockstep
