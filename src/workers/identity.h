#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "workers/messages.h"

// Whether two ranks, or two starts of one, would compute the same. These throw ConfigError.
namespace lockstep::workers {

// Returns a digest of every byte of the running program.
std::uint64_t BuildDigest();

// The files that decide what the model and its drafter compute: configs, and weights if those are
// read. A stamp covers their sizes and times, costs nothing and holds on one host. A digest reads
// every byte, and holds on any.
std::uint64_t CheckpointStamp(const HostSettings& host, bool dummy_weights);
std::uint64_t CheckpointDigest(const std::optional<std::filesystem::path>& folder,
                               bool dummy_weights);

}  // namespace lockstep::workers
