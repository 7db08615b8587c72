#pragma once

#include <filesystem>

namespace lockstep {

inline constexpr const char* kAdapterConfigFile = "adapter_config.json";

// Throws ConfigError if `folder` holds a PEFT adapter. transformers applies one that it finds
// beside the weights and vLLM does not, so the files do not say which model is meant.
void RefuseAdapter(const std::filesystem::path& folder);

// Names an adapter's weights that lie in `folder` without their config, which no engine applies.
void WarnOfStrayAdapterWeights(const std::filesystem::path& folder);

}  // namespace lockstep
