#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace lockstep {

// The classes of transformers that change what tokenizer.json describes.
enum class TokenizerClass { kAsSaved, kGpt2, kLlama, kQwen2, kQwen35 };

// An added token that a file beside tokenizer.json asks for. The flags are bpe::AddedToken's.
struct DeclaredToken {
  std::string content;  // Not empty.
  bool special = true;
  bool normalized = false;
  bool single_word = false;
  bool lstrip = false;
  bool rstrip = false;
};

// What a model's folder says about its tokenizer outside tokenizer.json.
struct TokenizerConfig {
  std::map<std::string, std::string> special_tokens;  // Spellings by role: "bos_token", ...
  std::map<std::string, std::string> chat_templates;  // Sources by name: "default", "tool_use".
  std::string tokenizer_class;                        // As transformers names it, if the file does.
  std::string model_type;                             // From config.json, if there is one.
  int tekken_version = 0;  // That of Mistral's tekken.json, if the tokenizer comes from that file.
  std::string tekken_settings;  // That file's `model_settings_builder` as JSON text, if it has one.

  TokenizerClass chosen_class = TokenizerClass::kAsSaved;  // The one that AutoTokenizer would load.
  std::optional<bool> add_prefix_space;
  bool legacy = false;  // Llama's class then puts a space after each special token.

  // By id, from `added_tokens_decoder` or else from added_tokens.json. Only the former overrides
  // tokenizer.json.
  std::map<int, DeclaredToken> numbered_tokens;
  bool has_added_tokens_decoder = false;
  // The tokens with a role and then the extra ones, in the order in which new ones get their ids.
  std::vector<DeclaredToken> named_tokens;
  std::optional<std::vector<std::string>> chat_control_tokens;

  std::set<std::filesystem::path> files;  // The files that were read, apart from config.json.
};

// Reads tokenizer_config.json, special_tokens_map.json, added_tokens.json and the chat templates,
// with the precedence that transformers gives them. Any may be absent. Throws ConfigError, also for
// a key that would change token ids there and is not supported here.
TokenizerConfig ReadTokenizerConfig(const std::filesystem::path& folder);

}  // namespace lockstep
