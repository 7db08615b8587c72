#include "checkpoint/adapter.h"

#include <system_error>

#include "base/error.h"
#include "base/log.h"

namespace lockstep {

void RefuseAdapter(const std::filesystem::path& folder) {
  const std::filesystem::path config = folder / kAdapterConfigFile;
  if (std::error_code absent; !std::filesystem::exists(config, absent)) return;
  throw ConfigError(
      "{} describes an adapter, which is not applied, so replies would be those of another model. "
      "Merge it into its base model with PEFT's merge_and_unload(), and serve the result. If the "
      "weights beside it are merged already, or are what you want, serve a folder without the "
      "adapter_* files; `hf download REPO --exclude 'adapter_*' --local-dir FOLDER` makes one.",
      config.string());
}

void WarnOfStrayAdapterWeights(const std::filesystem::path& folder) {
  for (const char* name : {"adapter_model.safetensors", "adapter_model.bin"}) {
    if (std::error_code absent; !std::filesystem::exists(folder / name, absent)) continue;
    LogWarning("{} is not applied: without an {} it is no part of the model.",
               (folder / name).string(), kAdapterConfigFile);
  }
}

}  // namespace lockstep
