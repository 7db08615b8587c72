#pragma once

#include <filesystem>
#include <memory>

#include "text/tokenizer_config.h"

namespace lockstep {

class Tokenizer;

inline constexpr const char* kTekkenFile = "tekken.json";

// Loads Mistral's own tokenizer file as mistral_common does, and sets the version and the special
// tokens in `config`. Throws ConfigError.
std::unique_ptr<const Tokenizer> LoadTekken(const std::filesystem::path& file,
                                            TokenizerConfig& config);

}  // namespace lockstep
