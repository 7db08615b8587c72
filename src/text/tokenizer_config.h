#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

namespace lockstep {

// What a model's folder says about its tokenizer outside tokenizer.json.
struct TokenizerConfig {
  std::map<std::string, std::string> special_tokens;  // Spellings by role: "bos_token", ...
  std::map<std::string, std::string> chat_templates;  // Sources by name: "default", "tool_use".
  std::string tokenizer_class;                        // As transformers names it, if the file does.
  std::set<std::filesystem::path> files;              // Those that were read.
};

// Reads tokenizer_config.json, special_tokens_map.json, chat_template.jinja and chat_template.json,
// with the precedence that transformers gives them. Any may be absent. Throws ConfigError.
TokenizerConfig ReadTokenizerConfig(const std::filesystem::path& folder);

}  // namespace lockstep
