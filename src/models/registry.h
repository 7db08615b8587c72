#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "checkpoint/config.h"
#include "checkpoint/weight_loader.h"
#include "models/model.h"
#include "ops/dtype.h"

namespace lockstep {

struct Family {
  std::string_view model_type;
  // Only stores what the loader returns, so that a SizingLoader can stand in. Throws ConfigError.
  Model (*load)(const Config& config, WeightLoader& loader) = nullptr;
};

// What a checkpoint's config.json says that it is.
struct Architecture {
  Family family;
  Config config;  // Of the language model, if there are other parts.
  std::optional<DType> dtype;
};

// Throws ConfigError if the file is missing, or its family or weight format is not supported.
Architecture ReadArchitecture(const std::filesystem::path& folder);

}  // namespace lockstep
