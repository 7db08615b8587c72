#pragma once

#include <string>

#include "base/json_fwd.h"

namespace lockstep {

// --speculative-config. The defaults are what a server does without that flag.
struct SpeculativeConfig {
  static constexpr int kMaxDraftTokens = 128;

  int num_speculative_tokens = 15;  // The longest draft. Zero turns speculation off.
  bool adaptive = true;             // If false, always draft the longest that fits.
  int prompt_lookup_min = 1;
  int prompt_lookup_max = 32;

  bool enabled() const { return num_speculative_tokens > 0; }
};

// Reads the flag's value, with vLLM's keys and defaults. Throws ConfigError.
SpeculativeConfig ParseSpeculativeConfig(const Json& object);

// For the start-up log.
std::string Describe(const SpeculativeConfig& config);

}  // namespace lockstep
