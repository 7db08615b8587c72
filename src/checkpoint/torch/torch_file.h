#pragma once

#include <vector>

#include "checkpoint/mapped_file.h"
#include "checkpoint/safetensors.h"

namespace lockstep {

// The tensors of a state dict that torch.save wrote in its zip format. Nothing in the file is
// executed. Throws a ConfigError that names the file if it is damaged or holds anything but
// contiguous tensors.
std::vector<StoredTensor> ListTorchTensors(const MappedFile& file);

}  // namespace lockstep
