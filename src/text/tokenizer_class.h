#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "text/tokenizer_config.h"

// transformers does not take a tokenizer.json as it is. AutoTokenizer chooses a class, and most
// classes keep the vocabulary and the merges but bring stages of their own.
namespace lockstep {

// What AutoTokenizer chooses by.
struct TokenizerClues {
  std::string model_type;
  std::string class_name;  // From tokenizer_config.json or else config.json. May be empty.
  bool has_own_code = false;
  bool byte_level = false;        // Whether tokenizer.json has a ByteLevel stage.
  bool has_qwen_pattern = false;  // Whether it splits words as one of Qwen's classes does.

  // Sets the last two from the text of tokenizer.json.
  void ReadStages(std::string_view tokenizer);
};

// Throws a ConfigError that names `folder` if the class would change ids in an unsupported way.
TokenizerClass ChooseTokenizerClass(const TokenizerClues& clues,
                                    const std::filesystem::path& folder);

// Rewrites a parsed tokenizer.json as the chosen class would. Leaves a malformed one to its reader.
void ApplyTokenizerClass(const TokenizerConfig& config, Json& tokenizer);

}  // namespace lockstep
