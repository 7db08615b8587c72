#pragma once

#include <optional>
#include <string_view>

#include "checkpoint/checkpoint.h"
#include "checkpoint/config.h"
#include "checkpoint/quantization_config.h"
#include "models/blueprint.h"
#include "ops/dtype.h"

namespace lockstep {

// What a checkpoint's config.json says that it is.
struct Architecture {
  std::string_view model_type;
  Config config;  // Of the language model, if there are other parts.
  Blueprint blueprint;
  QuantizationConfig quantization;
  std::optional<DType> dtype;
};

// `overrides` is --hf-overrides, or empty. Throws ConfigError if the config is missing or unsound,
// if it asks for anything that is not supported, or if an adapter lies beside it.
Architecture ReadArchitecture(const Checkpoint& checkpoint, std::string_view overrides = {});

}  // namespace lockstep
