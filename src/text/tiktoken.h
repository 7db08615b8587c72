#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "text/tokenizer_config.h"

// Tokenizers that the tiktoken library runs: a pattern, and byte strings in the order of their
// ranks.
namespace lockstep {

class Tokenizer;

inline constexpr const char* kTiktokenFile = "tiktoken.model";

// Describes such a tokenizer as a tokenizer.json would. `leading` are special tokens that take the
// first ids. Throws a ConfigError that names `origin` if a token repeats or a single byte has none.
Json DefineTiktoken(std::string_view pattern, std::span<const std::string> leading,
                    std::span<const std::string> ranked, const std::string& origin);

// Loads Kimi's tokenizer from the tiktoken.model in `folder`. The file has no pattern, so `config`
// must name the class that has Kimi's. Throws ConfigError.
std::unique_ptr<const Tokenizer> LoadTiktokenModel(const std::filesystem::path& folder,
                                                   const TokenizerConfig& config);

}  // namespace lockstep
