#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/mapped_file.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/stored_matrix.h"
#include "checkpoint/tensor_layout.h"
#include "ops/dtype.h"

namespace lockstep {

inline constexpr std::string_view kMismatchRemedy =
    "Check that config.json and the weights come from the same model.";
inline constexpr std::string_view kDamageRemedy = "Download or quantise the model again.";

// A tensor of a checkpoint, or one slice of it. Cheap to copy; its table must outlive it.
class Tensor {
 public:
  Tensor(const StoredTensor& stored, const MappedFile& file)
      : stored_(&stored), file_(&file), bytes_(stored.bytes) {}

  const std::string& type() const { return stored_->type; }
  std::vector<std::int64_t> shape() const;

  // Not necessarily aligned.
  std::span<const std::byte> bytes() const { return bytes_; }

  const MappedFile& file() const { return *file_; }

  // Entry `index` of the first dimension, which the result's shape lacks.
  Tensor Slice(int index) const;

  // These throw a ConfigError that names the file and the tensor.
  Tensor Expect(const std::vector<std::int64_t>& shape) const;
  Tensor Expect(std::initializer_list<std::string_view> types,
                const std::vector<std::int64_t>& shape) const;
  DType FloatType() const;
  FloatReader Floats() const;
  std::vector<std::int64_t> ReadIntegers() const;
  // "FILE: tensor NAME COMPLAINT"
  [[noreturn]] void Refuse(std::string_view complaint) const;

  // Whether the two have the same type, shape and bytes. Keeps little of either in memory.
  bool Equals(const Tensor& other) const;

  // Stops bytes() from counting as this process's memory until they are read again.
  void Release() const { file_->Release(bytes_); }

 private:
  const StoredTensor* stored_;
  const MappedFile* file_;
  std::span<const std::byte> bytes_;
  int sliced_dimensions_ = 0;
};

inline void Release(std::initializer_list<Tensor> tensors) {
  for (const Tensor& tensor : tensors) tensor.Release();
}

// The tensors in a folder's weight files by name, and which of them a model has accounted for.
class TensorTable {
 public:
  // Throws ConfigError.
  explicit TensorTable(std::filesystem::path folder, const TensorLayout& layout = {});

  std::optional<Tensor> Find(const std::string& name) const;
  bool ContainsPrefix(const std::string& prefix) const;
  bool ContainsSuffix(std::string_view suffix) const;

  // Whether the tensors under the two prefixes are equal, and so is the rest of their names. Those
  // that need no claim are left out.
  bool HoldsCopies(const std::string& prefix, const std::string& other) const;

  // Accounts for the tensor. Throws a ConfigError that names it if it is missing.
  Tensor Claim(const std::string& name);

  // As in TensorSource.
  void Skip(const std::string& prefix);
  void CheckAllClaimed() const;
  void CheckUnchanged() const;
  DType PrevailingDType() const;

 private:
  struct Entry {
    StoredTensor tensor;
    const MappedFile* file = nullptr;
    bool claimed = false;
  };

  void Add(const std::string& name, const StoredTensor& tensor, const MappedFile& file);

  std::filesystem::path folder_;
  std::list<MappedFile> files_;
  // When each file had last been written, before it was opened.
  std::map<std::filesystem::path, std::filesystem::file_time_type> write_times_;
  std::map<std::string, Entry> entries_;
};

}  // namespace lockstep
