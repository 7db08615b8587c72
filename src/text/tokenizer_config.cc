#include "text/tokenizer_config.h"

#include <functional>
#include <system_error>
#include <utility>

#include "base/file.h"
#include "text/bpe/json_field.h"
#include "text/token_declarations.h"
#include "text/tokenizer_class.h"
#include "text/vocab_and_merges.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;
using bpe::JsonField;
using Strings = std::map<std::string, std::string>;

// A dangling link counts, so that a damaged cache gives an error and not another template.
bool IsPresent(const fs::path& file) {
  std::error_code absent;
  return fs::exists(fs::symlink_status(file, absent));
}

// One source, a list of {"name", "template"}, or sources by name.
Strings ReadTemplates(const JsonField& field) {
  Strings templates;
  if (field.is_list()) {
    for (const JsonField& entry : field.Elements()) {
      templates[entry["name"].RequiredString()] = entry["template"].RequiredString();
    }
  } else if (field.is_object()) {
    for (const JsonField& entry : field.Members()) {
      templates[std::string(entry.key())] = entry.RequiredString();
    }
  } else if (!field.IsNull()) {
    templates["default"] = field.RequiredString();
  }
  return templates;
}

Strings ReadTemplateFiles(const fs::path& folder, std::set<fs::path>& read) {
  Strings templates;
  if (const fs::path file = folder / "chat_template.jinja"; IsPresent(file)) {
    templates["default"] = ReadTextFile(file);
    read.insert(file);
  }
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder / "additional_chat_templates", absent)) {
    const fs::path& file = entry.path();
    if (file.extension() != ".jinja") continue;
    templates[file.stem()] = ReadTextFile(file);
    read.insert(file);
  }
  return templates;
}

std::string StringOr(const JsonField& field, const std::string& if_null) {
  return field.IsNull() ? if_null : field.RequiredString();
}

// What the files other than tokenizer_config.json say about the class.
TokenizerClues GatherClues(const fs::path& folder) {
  TokenizerClues clues;
  if (const fs::path file = folder / "config.json"; IsPresent(file)) {
    JsonField::Read(file, [&](const JsonField& root) {
      clues.model_type = StringOr(root["model_type"], "");
      clues.class_name = StringOr(root["tokenizer_class"], "");
    });
  }
  if (const fs::path file = folder / "tokenizer.json"; IsPresent(file)) {
    clues.ReadStages(ReadTextFile(file));
  } else if (UsesVocabAndMerges(folder)) {
    // These files spell bytes, and have no pattern that could contradict a Qwen model's.
    clues.byte_level = clues.has_qwen_pattern = true;
  }
  return clues;
}

// `add_bos_token` and `add_eos_token` need no care: transformers drops them if there is a
// tokenizer.json, whose post-processor then decides.
void RefuseUnsupportedKeys(const JsonField& root, std::string_view model_type) {
  constexpr std::string_view kRemedy = "Remove the key to use tokenizer.json as it is";
  const auto refuse_if_true = [&](const char* key) {
    if (root[key].BoolOr(false)) root[key].Unsupported(kRemedy);
  };
  refuse_if_true("split_special_tokens");
  if (root["clean_up_tokenization_spaces"].BoolOr(false)) {
    refuse_if_true("clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output");
  }
  if (model_type.starts_with("mistral") || model_type == "ministral") {
    refuse_if_true("fix_mistral_regex");
  }
  if (const JsonField files = root["fast_tokenizer_files"];
      !files.IsNull() && !files.Elements().empty()) {
    files.Unsupported(kRemedy);
  }
}

void ReadOptions(const JsonField& root, TokenizerClues& clues, TokenizerConfig& config) {
  RefuseUnsupportedKeys(root, clues.model_type);
  config.chat_templates = ReadTemplates(root["chat_template"]);
  config.tokenizer_class = StringOr(root["tokenizer_class"], "");
  if (!config.tokenizer_class.empty()) clues.class_name = config.tokenizer_class;
  const JsonField code = root["auto_map"];
  clues.has_own_code = code.is_list() || (code.is_object() && !code["AutoTokenizer"].IsNull());

  if (const JsonField space = root["add_prefix_space"]; !space.IsNull()) {
    config.add_prefix_space = space.BoolOr(false);
  }
  config.legacy = root["legacy"].BoolOr(false) && !clues.class_name.starts_with("CodeLlama");
  if (const JsonField listed = root["chat_control_tokens"]; !listed.IsNull()) {
    std::vector<std::string>& tokens = config.chat_control_tokens.emplace();
    for (const JsonField& token : listed.Elements()) tokens.push_back(token.RequiredString());
  }
}

}  // namespace

TokenizerConfig ReadTokenizerConfig(const fs::path& folder) {
  TokenizerConfig config;
  const auto read = [&](const char* name, const std::function<void(const JsonField&)>& visit) {
    if (!IsPresent(folder / name)) return;
    config.files.insert(folder / name);
    JsonField::Read(folder / name, visit);
  };

  TokenizerClues clues = GatherClues(folder);
  TokenDeclarations tokens;
  read("tokenizer_config.json", [&](const JsonField& root) {
    ReadOptions(root, clues, config);
    tokens.ReadConfig(root);
  });
  if (!tokens.has_added_tokens_decoder()) {
    read("special_tokens_map.json",
         [&](const JsonField& root) { tokens.ReadSpecialTokensMap(root); });
    read("added_tokens.json", [&](const JsonField& root) { tokens.ReadAddedTokensFile(root); });
  }
  config.model_type = clues.model_type;
  config.chosen_class = ChooseTokenizerClass(clues, folder);
  tokens.Finish(config);

  if (Strings files = ReadTemplateFiles(folder, config.files); !files.empty()) {
    config.chat_templates = std::move(files);
  }
  // This one belongs to a multimodal processor, and serves text only where there is no other.
  if (config.chat_templates.empty()) {
    read("chat_template.json", [&](const JsonField& root) {
      config.chat_templates = ReadTemplates(root["chat_template"]);
    });
  }
  return config;
}

}  // namespace lockstep
