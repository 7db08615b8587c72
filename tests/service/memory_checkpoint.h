#pragma once

#include <filesystem>
#include <memory>

#include "checkpoint/checkpoint.h"

namespace lockstep::test {

// A container of another kind: a copy in memory of the dense, unquantised model in `folder`. It
// touches no file after this call, and its path() does not exist.
std::unique_ptr<const Checkpoint> CopyIntoMemory(const std::filesystem::path& folder);

}  // namespace lockstep::test
