#include "text/bpe/spellings.h"

#include <vector>

namespace lockstep::bpe {

Spellings::Spellings(const JsonField& vocab) {
  const auto tokens = vocab.is_list() ? vocab.Elements() : vocab.Required().Members();
  if (tokens.empty()) vocab.Reject("must not be empty");
  ids_.reserve(tokens.size());
  for (const JsonField& token : tokens) {
    if (vocab.is_list()) {
      const std::vector<JsonField> pair = token.Elements();
      if (pair.size() != 2) token.Reject("must be a token and its score");
      const TokenId next{size()};
      ids_[by_id_.emplace_back(pair[0].RequiredString())] = next;
      continue;
    }
    // Ids may have gaps, but a small file must not be able to claim a large table.
    const int id = token.IntBelow(2 * Count(tokens));
    if (id >= size()) by_id_.resize(id + 1);
    if (!by_id_[id].empty()) token.Reject("repeats the id of another token");
    by_id_[id] = token.key();
    ids_.emplace(by_id_[id], TokenId{id});
  }
}

TokenId Spellings::Add(std::string_view spelling) {
  if (const auto known = Find(spelling)) return *known;
  const TokenId id{size()};
  ids_.emplace(by_id_.emplace_back(spelling), id);
  return id;
}

std::string_view Spellings::Of(TokenId token) const {
  if (ToIndex(token) < 0 || ToIndex(token) >= size()) return {};
  return by_id_[ToIndex(token)];
}

std::optional<TokenId> Spellings::Find(std::string_view spelling) const {
  const auto found = ids_.find(spelling);
  if (found == ids_.end()) return std::nullopt;
  return found->second;
}

}  // namespace lockstep::bpe
