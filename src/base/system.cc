#include "base/system.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string_view>
#include <thread>
#include <vector>

#include <fmt/core.h>

#include "base/ids.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// The number at `index` among those that open the file. "max" and a missing file give nothing.
std::optional<std::int64_t> ReadNumber(const fs::path& path, int index = 0) {
  std::ifstream file(path);
  std::int64_t number = 0;
  for (int i = 0; i <= index; ++i) {
    if (!(file >> number)) return std::nullopt;
  }
  return number;
}

// The number after `key` in a file of "key number" lines, or zero.
std::int64_t ReadField(const fs::path& path, std::string_view key) {
  std::ifstream file(path);
  std::string name;
  std::int64_t number = 0;
  while (file >> name >> number) {
    if (name == key) return number;
    file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return 0;
}

// This process's cgroup and its ancestors, any of which may set a limit. Covers version 2, and
// version 1's hierarchy for `controller`.
std::vector<fs::path> CgroupFolders(const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream file("/proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, group)) {
    const bool listed = ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (!listed && !controllers.empty()) continue;
    folders.push_back(fs::path("/sys/fs/cgroup") / (listed ? controller : ""));
    for (const fs::path& part : fs::path(group).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

}  // namespace

std::optional<std::string> GetEnv(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

int UsableCores() {
  std::int64_t cores = std::thread::hardware_concurrency();
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) == 0) cores = CPU_COUNT(&mask);
  for (const fs::path& folder : CgroupFolders("cpu")) {
    auto quota = ReadNumber(folder / "cpu.max");
    auto period = ReadNumber(folder / "cpu.max", 1);
    if (!quota) {
      quota = ReadNumber(folder / "cpu.cfs_quota_us");
      period = ReadNumber(folder / "cpu.cfs_period_us");
    }
    // Rounded down: threads that exceed the quota are all paused together.
    if (quota > 0 && period > 0) cores = std::min(cores, *quota / *period);
  }
  return static_cast<int>(std::max<std::int64_t>(cores, 1));
}

HostMemory ReadHostMemory() {
  HostMemory memory{.total = ReadField("/proc/meminfo", "MemTotal:") * 1024,
                    .available = ReadField("/proc/meminfo", "MemAvailable:") * 1024};
  for (const fs::path& folder : CgroupFolders("memory")) {
    auto limit = ReadNumber(folder / "memory.max");
    auto used = ReadNumber(folder / "memory.current");
    if (!limit) {
      limit = ReadNumber(folder / "memory.limit_in_bytes");
      used = ReadNumber(folder / "memory.usage_in_bytes");
    }
    if (!limit || !used || *limit >= memory.total) continue;
    const std::int64_t droppable = ReadField(folder / "memory.stat", "inactive_file") +
                                   ReadField(folder / "memory.stat", "active_file");
    memory.total = *limit;
    memory.available = std::min(memory.available, *limit - *used + droppable);
  }
  return memory;
}

std::string FormatBytes(std::int64_t bytes) {
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes) / 1024;
  int unit = 0;
  for (; value >= 1024 && unit + 1 < Count(kUnits); ++unit) value /= 1024;
  return fmt::format("{:.2f} {}", value, kUnits.at(unit));
}

}  // namespace lockstep
