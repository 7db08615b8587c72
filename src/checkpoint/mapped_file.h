#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace lockstep {

// A file mapped for reading. It must not shrink while this object lives.
class MappedFile {
 public:
  // Throws a ConfigError that names the file.
  explicit MappedFile(std::filesystem::path path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::span<const std::byte> bytes() const { return {data_, size_}; }

  // Stops the pages of `range`, a part of bytes(), from counting as this process's memory. They
  // can still be read.
  void Release(std::span<const std::byte> range) const;

  // Starts to read `range` from the disk, without waiting.
  void Prefetch(std::span<const std::byte> range) const;

  // Stops a read from bringing in its neighbours too.
  void ExpectRandomReads() const;

 private:
  std::filesystem::path path_;
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace lockstep
