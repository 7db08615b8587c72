#include "text/token_declarations.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <set>

namespace lockstep {
namespace {

using bpe::JsonField;

constexpr std::array<std::string_view, 7> kStandardRoles{
    "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"};

bool IsStandard(std::string_view role) { return std::ranges::count(kStandardRoles, role) > 0; }

// A token is its spelling, or an object that has it as "content".
DeclaredToken ReadDeclared(const JsonField& field, bool special_by_default) {
  if (!field.is_object()) return {.content = field.RequiredString()};
  const bool special = field["special"].BoolOr(special_by_default);
  return {.content = field["content"].RequiredString(),
          .special = special,
          .normalized = field["normalized"].BoolOr(!special),
          .single_word = field["single_word"].BoolOr(false),
          .lstrip = field["lstrip"].BoolOr(false),
          .rstrip = field["rstrip"].BoolOr(false)};
}

std::vector<DeclaredToken> ReadDeclaredList(const JsonField& list) {
  std::vector<DeclaredToken> tokens;
  if (!list.is_list()) return tokens;
  for (const JsonField& entry : list.Elements()) tokens.push_back(ReadDeclared(entry, true));
  return tokens;
}

int ReadIdKey(const JsonField& entry) {
  const std::string_view key = entry.key();
  int id = -1;
  const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
  if (error != std::errc() || end != key.data() + key.size() || id < 0) {
    entry.Reject("must have a token id as its key");
  }
  return id;
}

std::map<std::string, std::string> DefaultRoles(const TokenizerConfig& config) {
  const TokenizerClass chosen = config.chosen_class;
  if (chosen == TokenizerClass::kAsSaved) return {};
  if (chosen == TokenizerClass::kLlama) {
    return {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};
  }
  const std::string end = "<|endoftext|>";
  if (config.tokenizer_class.starts_with("GPTNeoX") && chosen == TokenizerClass::kGpt2) {
    return {
        {"eos_token", end}, {"unk_token", end}, {"bos_token", end}, {"pad_token", "<|padding|>"}};
  }
  const char* third = chosen == TokenizerClass::kGpt2 ? "bos_token" : "pad_token";
  return {{"eos_token", end}, {"unk_token", end}, {third, end}};
}

}  // namespace

void TokenDeclarations::ReadRoles(const JsonField& object) {
  for (const JsonField& field : object.Members()) {
    if (field.key() == "extra_special_tokens" && field.is_object()) ReadRoles(field);
    if (!field.key().ends_with("_token") && object.key() != "extra_special_tokens") continue;
    if (field.IsNull()) roles_.emplace_back(field.key(), std::nullopt);
    if (field.is_string() || field.is_object()) {
      roles_.emplace_back(field.key(), ReadDeclared(field, true)).second->special = true;
    }
  }
}

void TokenDeclarations::ReadConfig(const JsonField& root) {
  ReadRoles(root);
  for (const char* key : {"extra_special_tokens", "additional_special_tokens"}) {
    if (root[key].is_list() && (!extra_ || extra_->empty())) extra_ = ReadDeclaredList(root[key]);
  }
  const JsonField decoder = root["added_tokens_decoder"];
  has_decoder_ = !decoder.IsNull();
  if (!has_decoder_) return;
  for (const JsonField& entry : decoder.Members()) {
    if (entry["content"].RequiredString().empty()) entry["content"].Reject("must not be empty");
    numbered_[ReadIdKey(entry)] = ReadDeclared(entry, false);
  }
}

// The map overrides the config's standard roles, but not those that are the model's own.
void TokenDeclarations::ReadSpecialTokensMap(const JsonField& root) {
  std::vector<Role> own = roles_;
  std::erase_if(own, [](const Role& role) { return !role.second || IsStandard(role.first); });
  ReadRoles(root);
  roles_.insert(roles_.end(), own.begin(), own.end());
  older_extra_ = ReadDeclaredList(root["additional_special_tokens"]);
  for (DeclaredToken& token : ReadDeclaredList(root["extra_special_tokens"])) {
    (extra_ ? *extra_ : extra_.emplace()).push_back(std::move(token));
  }
}

void TokenDeclarations::ReadAddedTokensFile(const JsonField& root) {
  std::set<std::string_view> special;
  for (const std::string_view role : kStandardRoles) {
    const auto last = std::ranges::find(roles_.rbegin(), roles_.rend(), role, &Role::first);
    if (last != roles_.rend() && last->second) special.insert(last->second->content);
  }
  if (extra_) {
    for (const DeclaredToken& token : *extra_) special.insert(token.content);
  }
  for (const JsonField& entry : root.Members()) {
    if (entry.key().empty()) entry.Reject("must not be the id of an empty token");
    const bool is_special = special.contains(entry.key());
    numbered_[entry.IntBelow(std::numeric_limits<int>::max())] = {
        .content = std::string(entry.key()), .special = is_special, .normalized = !is_special};
  }
}

void TokenDeclarations::Finish(TokenizerConfig& config) {
  std::map<std::string, std::optional<DeclaredToken>> by_role;
  for (const auto& [role, content] : DefaultRoles(config)) {
    by_role[role] = DeclaredToken{.content = content};
  }
  std::vector<std::string> order(kStandardRoles.begin(), kStandardRoles.end());
  for (const auto& [role, token] : roles_) {
    by_role[role] = token;
    order.push_back(role);
  }
  for (const std::string& role : order) {
    const std::optional<DeclaredToken>& token = by_role[role];
    if (token && config.special_tokens.emplace(role, token->content).second) {
      config.named_tokens.push_back(*token);
    }
  }
  for (const DeclaredToken& token : extra_ ? *extra_ : older_extra_) {
    config.named_tokens.push_back(token);
  }
  std::erase_if(config.named_tokens, [](const auto& token) { return token.content.empty(); });
  config.numbered_tokens = std::move(numbered_);
  config.has_added_tokens_decoder = has_decoder_;
}

}  // namespace lockstep
