#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace lockstep {

// The variable's value, unless it is unset or empty.
std::optional<std::string> GetEnv(const char* name);

// How many threads can run at once, given the affinity mask and any cgroup's CPU quota.
int UsableCores();

struct HostMemory {
  std::int64_t total = 0;
  std::int64_t available = 0;  // Free, or held by file caches that the kernel can drop.
};

// The machine's memory in bytes, or a cgroup's where that is less.
HostMemory ReadHostMemory();

// "1.50 GiB".
std::string FormatBytes(std::int64_t bytes);

}  // namespace lockstep
