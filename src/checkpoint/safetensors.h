#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/mapped_file.h"

namespace lockstep {

struct StoredTensor {
  std::string name;
  std::string type;  // As the format spells it: "BF16", "I32".
  std::vector<std::int64_t> shape;
  std::span<const std::byte> bytes;  // Inside the file, and not necessarily aligned.
};

// The whole file. Throws ConfigError if it is only a Git LFS pointer.
std::string_view WeightFileText(const MappedFile& file);

// The tensors of a safetensors file. Reads only the header, and throws a ConfigError that names the
// file unless the tensors have the sizes that their shapes imply and cover the rest of it exactly.
std::vector<StoredTensor> ListTensors(const MappedFile& file);

// The files that `index` names. Throws ConfigError if it is damaged, or if one is missing.
std::vector<std::filesystem::path> FindShards(const std::filesystem::path& index);

// The files that make up the checkpoint in `folder`: safetensors, or else torch's .bin. Throws
// ConfigError if there are none, or if the index names one that is missing.
std::vector<std::filesystem::path> FindWeightFiles(const std::filesystem::path& folder);

}  // namespace lockstep
