#pragma once

#include <filesystem>

#include "executor/executor_options.h"

namespace lockstep {

// How many GPUs to compute on: all that are visible, or none for the CPU. Opens no context. Throws
// ConfigError if a GPU is asked for and none is usable, or if kAuto finds one that is not. It looks
// for those in /dev and /sys below `root`.
int ChooseGpus(DeviceChoice choice, const std::filesystem::path& root = "/");

}  // namespace lockstep
