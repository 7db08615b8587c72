#include "text/tokenizer_config.h"

#include <system_error>
#include <utility>

#include "base/file.h"
#include "text/bpe/json_field.h"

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

// A token is its spelling, or an object that has it as "content". Null withdraws the role.
void ReadSpecialTokens(const JsonField& object, Strings& tokens) {
  for (const JsonField& field : object.Members()) {
    const std::string role(field.key());
    if (role == "extra_special_tokens" && field.IsObject()) ReadSpecialTokens(field, tokens);
    if (!role.ends_with("_token")) continue;
    if (field.IsNull()) tokens.erase(role);
    if (field.IsString()) tokens[role] = field.String();
    if (field.IsObject()) tokens[role] = field["content"].String();
  }
}

// One source, a list of {"name", "template"}, or sources by name.
Strings ReadTemplates(const JsonField& field) {
  Strings templates;
  if (field.IsArray()) {
    for (const JsonField& entry : field.Elements()) {
      templates[entry["name"].String()] = entry["template"].String();
    }
  } else if (field.IsObject()) {
    for (const JsonField& entry : field.Members()) {
      templates[std::string(entry.key())] = entry.String();
    }
  } else if (!field.IsNull()) {
    templates["default"] = field.String();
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

}  // namespace

TokenizerConfig ReadTokenizerConfig(const fs::path& folder) {
  TokenizerConfig config;
  bool supersedes_map = false;
  if (const fs::path file = folder / "tokenizer_config.json"; IsPresent(file)) {
    config.files.insert(file);
    JsonField::Read(file, [&](const JsonField& root) {
      ReadSpecialTokens(root, config.special_tokens);
      config.chat_templates = ReadTemplates(root["chat_template"]);
      if (const JsonField name = root["tokenizer_class"]; !name.IsNull()) {
        config.tokenizer_class = name.String();
      }
      supersedes_map = !root["added_tokens_decoder"].IsNull();
    });
  }
  if (const fs::path file = folder / "special_tokens_map.json";
      !supersedes_map && IsPresent(file)) {
    config.files.insert(file);
    JsonField::Read(file,
                    [&](const JsonField& root) { ReadSpecialTokens(root, config.special_tokens); });
  }

  if (Strings files = ReadTemplateFiles(folder, config.files); !files.empty()) {
    config.chat_templates = std::move(files);
  }
  // This one belongs to a multimodal processor, and serves text only where there is no other.
  if (const fs::path file = folder / "chat_template.json";
      config.chat_templates.empty() && IsPresent(file)) {
    config.files.insert(file);
    JsonField::Read(file, [&](const JsonField& root) {
      config.chat_templates = ReadTemplates(root["chat_template"]);
    });
  }
  return config;
}

}  // namespace lockstep
