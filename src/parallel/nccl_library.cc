#include "parallel/nccl_library.h"

#include <dlfcn.h>

#include <sstream>
#include <string>
#include <system_error>
#include <vector>

#include "base/error.h"
#include "base/system.h"

namespace lockstep {
namespace {

constexpr const char* kNcclFile = "libnccl.so.2";

// The folders that may have a Python environment's bin and lib.
std::vector<std::filesystem::path> PythonPrefixes() {
  std::error_code ignored;
  std::vector prefixes{
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path()};
  std::istringstream programs(GetEnv("PATH").value_or(""));
  for (std::string folder; std::getline(programs, folder, ':');) {
    prefixes.push_back((std::filesystem::path(folder) / "..").lexically_normal());
  }
  prefixes.push_back(std::filesystem::path(GetEnv("HOME").value_or("")) / ".local");
  // No code is loaded from wherever the server happens to be started.
  std::erase_if(prefixes, [](const std::filesystem::path& prefix) { return prefix.is_relative(); });
  return prefixes;
}

void* OpenNccl() {
  constexpr int kMode = RTLD_NOW | RTLD_LOCAL;
  if (dlsym(RTLD_DEFAULT, "ncclAllGather") != nullptr) return dlopen(nullptr, RTLD_NOW);
  if (const auto named = GetEnv("VLLM_NCCL_SO_PATH")) return dlopen(named->c_str(), kMode);
  if (void* const library = dlopen(kNcclFile, kMode)) return library;
  const auto pips = FindPipsNccl();
  return pips ? dlopen(pips->c_str(), kMode) : nullptr;
}

}  // namespace

Nccl LoadNccl() {
  void* const library = OpenNccl();
  const auto bind = [&]<typename Function>(Function*& function, const char* name) {
    function = library != nullptr ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
    if (function != nullptr) return;
    throw ConfigError(
        "Several GPUs need NCCL 2.14 or later, which did not load: {}. Install libnccl2 or pip's "
        "nvidia-nccl-cu13, or name its file in VLLM_NCCL_SO_PATH.",
        dlerror());
  };
  Nccl nccl{};
  bind(nccl.get_unique_id, "ncclGetUniqueId");
  bind(nccl.comm_init_rank_config, "ncclCommInitRankConfig");
  bind(nccl.comm_abort, "ncclCommAbort");
  bind(nccl.comm_get_async_error, "ncclCommGetAsyncError");
  bind(nccl.all_gather, "ncclAllGather");
  bind(nccl.get_error_string, "ncclGetErrorString");
  return nccl;
}

std::optional<std::filesystem::path> FindPipsNccl() {
  std::error_code ignored;
  for (const std::filesystem::path& prefix : PythonPrefixes()) {
    for (const auto& python : std::filesystem::directory_iterator(prefix / "lib", ignored)) {
      if (!python.path().filename().string().starts_with("python3")) continue;
      for (const char* packages : {"site-packages", "dist-packages"}) {
        std::filesystem::path file = python.path() / packages / "nvidia/nccl/lib" / kNcclFile;
        if (exists(file, ignored)) return file;
      }
    }
  }
  return std::nullopt;
}

}  // namespace lockstep
