#pragma once

#include <array>
#include <filesystem>
#include <optional>

#include "checkpoint/quantization_config.h"

// Some quantisers keep their settings in a file of their own, and leave config.json as it was.
namespace lockstep {

struct QuantizerFile {
  const char* name;
  const char* method;  // The one that the name implies, unless the content shows another.
};

inline constexpr std::array kQuantizerFiles{
    QuantizerFile{"quantize_config.json", "gptq"}, QuantizerFile{"quant_config.json", "awq"},
    QuantizerFile{"quantization_config.json", "auto-round"}};

// The settings in the first of those files that `folder` has. Beside weights of which none is
// packed, such a file is left over from another model and does not count. Throws ConfigError.
std::optional<QuantizationConfig> ReadQuantizerFile(const std::filesystem::path& folder);

}  // namespace lockstep
