#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "checkpoint/mapped_file.h"
#include "checkpoint/safetensors.h"

namespace lockstep {

// The tensors of a state dict that torch.save wrote in its zip format. Nothing in the file is
// executed. Throws a ConfigError that names the file if it is damaged or holds anything but
// contiguous tensors.
std::vector<StoredTensor> ListTorchTensors(const MappedFile& file);

struct LabelledTensor {
  StoredTensor tensor;
  std::optional<std::int64_t> label;
};

// Reads such a file that holds one tensor: by itself, or under `name` in a dict, which may also
// have an integer under `label`. Throws as above.
LabelledTensor ReadLabelledTensor(const MappedFile& file, std::string_view name,
                                  std::string_view label);

}  // namespace lockstep
