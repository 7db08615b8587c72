#pragma once

#include <optional>

#include "checkpoint/checkpoint.h"
#include "service/service_options.h"

// A launch line may name its drafter through its model. These turn it into one that names both.
// `named` is the checkpoint of `options.model`, and they throw ConfigError.
namespace lockstep {

// If `named` is a head in the layout of speculators, returns the options that serve the model which
// its config names, with that head as the drafter.
std::optional<ServiceOptions> OptionsForVerifier(const ServiceOptions& options,
                                                 const Checkpoint& named);

// Replaces the "subfolder" of --speculative-config, if there is one, with a "model".
ServiceOptions WithSubfolderResolved(ServiceOptions options, const Checkpoint& named);

}  // namespace lockstep
