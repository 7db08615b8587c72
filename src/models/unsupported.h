#pragma once

#include <optional>
#include <string_view>

#include "checkpoint/config.h"
#include "models/blueprint.h"

// Keys that change a model's result in transformers or vLLM, in ways that are not implemented. Each
// function throws a ConfigError that names the key if its value has such an effect, and otherwise
// does nothing.
namespace lockstep {

// Throws the error for `key`, which asks for `feature`, with the remedy.
[[noreturn]] void RefuseFeature(const Config& config, std::string_view key,
                                std::string_view feature);

// Refuses the other value of a flag, which asks for `feature`.
void RequireFlag(const Config& config, std::string_view key, bool value, std::string_view feature);

// Refuses any other activation function under `key`.
void RequireSilu(const Config& config, std::string_view key);

// Refuses the keys of a whole config that choose other code or other files. `name` is what the
// family's classes begin with, such as "Llama".
void RequireFamilyCode(const Config& config, std::string_view name);

// Refuses the keys that would turn any family into another kind of model.
void RequirePlainDecoder(const Config& config);

// Refuses keys that differ by layer.
void RefuseLayerConfigs(const Config& config);

// Refuses the keys that vLLM applies to the families that it runs on transformers' code.
void RefuseLogitTransforms(const Config& config);

// Refuses a `window` that every layer has, unless it spans the whole context and so hides nothing.
void RefuseWindow(const Config& config, const Blueprint& blueprint, std::optional<int> window);

// Does the same for a `window` in the layers that `layer_types` names, or else in those from
// `first` on.
void RefuseWindowInLayers(const Config& config, const Blueprint& blueprint,
                          std::optional<int> window, int first);

}  // namespace lockstep
