#include "text/bpe/declared_tokens.h"

#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace lockstep::bpe {
namespace {

AddedToken Numbered(const DeclaredToken& token, TokenId id) {
  return {id,           token.content, token.special, token.normalized, token.single_word,
          token.lstrip, token.rstrip};
}

}  // namespace

std::vector<AddedToken> WithDeclaredTokens(std::vector<AddedToken> saved,
                                           const TokenizerConfig& config, Spellings& spellings) {
  std::set<std::string_view> has_role;
  for (const auto& [role, spelling] : config.special_tokens) has_role.insert(spelling);
  std::map<TokenId, AddedToken> tokens;
  const auto add = [&](AddedToken token) {
    token.special = token.special || has_role.contains(token.content);
    tokens.insert_or_assign(token.id, token);
  };
  for (AddedToken& token : saved) add(std::move(token));

  for (const auto& [id, declared] : config.numbered_tokens) {
    if (!config.has_added_tokens_decoder && tokens.contains(TokenId{id})) continue;
    if (id > spellings.size() && !spellings.Find(declared.content)) {
      throw ConfigError(
          "{} gives the token \"{:.80}\" the id {}, but the tokens before it end at {}, so "
          "transformers would renumber it. List the tokens in between, or correct the id.",
          config.has_added_tokens_decoder ? "tokenizer_config.json" : "added_tokens.json",
          declared.content, id, spellings.size() - 1);
    }
    add(Numbered(declared, spellings.Add(declared.content)));
  }

  // A token that is listed keeps its flags. Of one that is only named, the last mention counts.
  std::set<TokenId> only_named;
  for (const DeclaredToken& declared : config.named_tokens) {
    const TokenId id = spellings.Add(declared.content);
    if (!tokens.contains(id)) only_named.insert(id);
    if (config.chosen_class == TokenizerClass::kQwen2) {
      add({.id = id, .content = declared.content, .special = true});  // It resets their flags.
    } else if (only_named.contains(id)) {
      add(Numbered(declared, id));
    }
  }

  std::vector<AddedToken> all;
  all.reserve(tokens.size());
  for (auto& [id, token] : tokens) all.push_back(std::move(token));
  return all;
}

}  // namespace lockstep::bpe
