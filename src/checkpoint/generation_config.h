#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/json_fwd.h"

namespace lockstep {

class Checkpoint;

// What a request gets for a field that it leaves out.
struct GenerationDefaults {
  std::optional<float> temperature;
  std::optional<float> top_p;
  std::optional<int> top_k;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::optional<int> max_new_tokens;
  std::optional<bool> skip_special_tokens;
  // Whether `max_new_tokens` also lowers a limit that a request gives. It does if the operator
  // chose it, and not if it came with the model.
  bool caps_max_tokens = false;

  // Replaces the values that `object` has, under generation_config.json's names. Throws a
  // ConfigError that names `origin` and the key if one is unknown, or has the wrong type or range.
  // A `max_new_tokens` in it is a cap.
  void Merge(const Json& object, const std::string& origin);

  // The values that are set, exactly, as in "temperature 0.6, top_k 20".
  std::string Describe() const;
};

// The defaults of the generation config, or none if the checkpoint lacks one. Throws ConfigError.
GenerationDefaults ReadGenerationDefaults(const Checkpoint& checkpoint);

// The union of `eos_token_id` in the generation config and the config. Throws ConfigError.
std::vector<TokenId> ReadEosTokens(const Checkpoint& checkpoint);

}  // namespace lockstep
