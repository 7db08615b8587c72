#include "text/bpe/model.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "text/utf8.h"

namespace lockstep::bpe {
namespace {

constexpr int kNone = -1;
constexpr TokenId kAbsorbed{-1};

std::uint64_t PairKey(TokenId left, TokenId right) {
  return static_cast<std::uint64_t>(left) << 32 | static_cast<std::uint32_t>(right);
}

// Older files write "a b", newer ones ["a", "b"].
std::pair<std::string_view, std::string_view> ReadPair(const JsonField& merge) {
  if (merge.is_string()) {
    const std::string_view text = merge.RequiredString();
    if (std::ranges::count(text, ' ') != 1) merge.Reject("must be two tokens and a space");
    return {text.substr(0, text.find(' ')), text.substr(text.find(' ') + 1)};
  }
  const std::vector<JsonField> parts = merge.Elements();
  if (parts.size() != 2) merge.Reject("must be two tokens");
  return {parts[0].RequiredString(), parts[1].RequiredString()};
}

}  // namespace

Model::Model(const JsonField& model, const Spellings& spellings)
    : WordModel(model, spellings),
      whole_words_first_(model["ignore_merges"].BoolOr(false)),
      fuse_unknown_(model["fuse_unk"].BoolOr(false)),
      first_ranked_{model["first_ranked"].Int(0, spellings.size()).value_or(0)} {
  model.AllowOnly({"type", "vocab", "merges", "dropout", "unk_token", "fuse_unk", "byte_fallback",
                   "ignore_merges", "continuing_subword_prefix", "end_of_word_suffix",
                   "first_ranked"});
  if (!model["dropout"].IsNull() && !model["dropout"].IsZero()) model["dropout"].Unsupported();
  for (const JsonField& affix : {model["continuing_subword_prefix"], model["end_of_word_suffix"]}) {
    if (!affix.IsNull() && !affix.RequiredString().empty()) affix.Unsupported();
  }
  for (int id = ToIndex(first_ranked_); id < spellings.size(); ++id) {
    const std::string_view spelling = spellings.Of(TokenId{id});
    if (spelling.empty()) continue;
    const Utf8Start first = ScanUtf8(spelling);
    if (first.size == spelling.size()) characters_.emplace(first.code_point, TokenId{id});
  }
  if (model["first_ranked"].IsNull()) {
    ReadMerges(model["merges"]);
  } else {
    DeriveMerges(spellings);
  }
}

void Model::DeriveMerges(const Spellings& spellings) {
  merges_.reserve(2 * static_cast<std::size_t>(spellings.size()));
  for (int id = ToIndex(first_ranked_); id < spellings.size(); ++id) {
    const std::string_view spelling = spellings.Of(TokenId{id});
    for (std::size_t cut = 1; cut < spelling.size(); ++cut) {
      if (IsContinuationByte(spelling[cut])) continue;
      const auto left = Find(spelling.substr(0, cut));
      const auto right = left ? Find(spelling.substr(cut)) : std::nullopt;
      if (left && right) merges_[PairKey(*left, *right)] = {id, TokenId{id}};
    }
  }
}

void Model::ReadMerges(const JsonField& list) {
  const std::vector<JsonField> merges = list.Required().Elements();
  merges_.reserve(merges.size());
  std::string joined;
  for (int rank = 0; rank < Count(merges); ++rank) {
    const auto [first, second] = ReadPair(merges[rank]);
    const auto left = Find(first);
    const auto right = Find(second);
    const auto merged = Find(joined.assign(first).append(second));
    if (!left || !right || !merged) merges[rank].Reject("needs a token that the vocabulary lacks");
    merges_[PairKey(*left, *right)] = {rank, *merged};
  }
}

// A character that has no token becomes its bytes, or else the unknown token, or else nothing.
void Model::SplitIntoCharacters(std::string_view word, WordScratch& scratch) const {
  auto& symbols = scratch.symbols;
  symbols.clear();
  const auto add = [&](TokenId token) {
    if (Count(symbols) == kMaxWordSymbols) RefuseLongWord();
    symbols.push_back({token, Count(symbols) - 1, Count(symbols) + 1});
  };

  bool unknown_pending = false;
  while (!word.empty()) {
    const Utf8Start next = ScanUtf8(word);
    const std::string_view bytes = word.substr(0, next.size);
    word.remove_prefix(next.size);
    if (const auto known = characters_.find(next.code_point); known != characters_.end()) {
      if (std::exchange(unknown_pending, false)) add(*unknown());
      add(known->second);
    } else if (HasByteTokens(bytes)) {
      // These overtake a pending unknown token, as they do in the tokenizers library.
      for (const unsigned char byte : bytes) add(ByteToken(byte));
    } else if (unknown()) {
      if (std::exchange(unknown_pending, true) && !fuse_unknown_) add(*unknown());
    }
  }
  if (unknown_pending) add(*unknown());
  if (!symbols.empty()) symbols.back().next = kNone;
}

// Queues the merge of the symbol at `position` with the next, if there is one.
void Model::Propose(int position, WordScratch& scratch) const {
  if (position == kNone || scratch.symbols[position].next == kNone) return;
  const TokenId left = scratch.symbols[position].token;
  const TokenId right = scratch.symbols[scratch.symbols[position].next].token;
  const auto merge = merges_.find(PairKey(left, right));
  if (merge == merges_.end() || scratch.barred.contains(merge->second.merged)) return;
  scratch.queue.Push({merge->second.rank, position, left, right, merge->second.merged});
}

void Model::Encode(std::string_view word, WordScratch& scratch, std::vector<TokenId>& ids) const {
  const auto whole = whole_words_first_ ? FindAllowed(word, scratch) : std::nullopt;
  if (whole && *whole >= first_ranked_) {
    ids.push_back(*whole);
    return;
  }
  SplitIntoCharacters(word, scratch);
  auto& symbols = scratch.symbols;
  scratch.queue.Start(Count(symbols));
  for (int position = 0; position < Count(symbols); ++position) Propose(position, scratch);

  while (const std::optional<Candidate> next = scratch.queue.Pop()) {
    const Candidate& best = *next;
    // A candidate stays queued when another merge takes one of its symbols.
    WordScratch::Symbol& left = symbols[best.position];
    if (left.token != best.left || left.next == kNone) continue;
    WordScratch::Symbol& right = symbols[left.next];
    if (right.token != best.right) continue;

    left.token = best.merged;
    left.next = right.next;
    right.token = kAbsorbed;
    if (left.next != kNone) symbols[left.next].previous = best.position;
    Propose(left.previous, scratch);
    Propose(best.position, scratch);
  }
  for (const WordScratch::Symbol& symbol : symbols) {
    if (symbol.token != kAbsorbed) ids.push_back(symbol.token);
  }
}

}  // namespace lockstep::bpe
