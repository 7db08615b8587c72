#pragma once

#include <span>

#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/remote.h"

namespace lockstep::hub {

// Brings `files` into their snapshot. A blob gets its name only once it is whole and verified;
// until then it is kept for the next attempt, by this process or another. Throws ConfigError,
// before any transfer if the disk is too small for them all.
void Download(std::span<const RemoteFile> files, Remote& remote, const RepoCache& cache);

}  // namespace lockstep::hub
