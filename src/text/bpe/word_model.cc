#include "text/bpe/word_model.h"

#include <algorithm>

#include "base/error.h"
#include "text/bpe/model.h"
#include "text/bpe/unigram.h"
#include "text/bpe/word_piece.h"

namespace lockstep::bpe {
namespace {

// The oldest files, such as those of GPT-2, T5 and BERT, name no type.
std::string_view TypeOfModel(const JsonField& model) {
  if (const std::optional<std::string_view> named = model["type"].String()) return *named;
  if (model["vocab"].is_list()) return "Unigram";
  return model["max_input_chars_per_word"].IsNull() ? "BPE" : "WordPiece";
}

}  // namespace

std::unique_ptr<const WordModel> WordModel::Read(const JsonField& model,
                                                 const Spellings& spellings) {
  const std::string_view type = TypeOfModel(model);
  if (type == "BPE") return std::make_unique<Model>(model, spellings);
  if (type == "Unigram") return std::make_unique<Unigram>(model, spellings);
  if (type == "WordPiece") return std::make_unique<WordPiece>(model, spellings);
  if (type == "WordLevel") return std::make_unique<WordLevel>(model, spellings);
  model["type"].Unsupported();
}

WordModel::WordModel(const JsonField& model, const Spellings& spellings)
    : spellings_(&spellings), size_(spellings.size()) {
  if (const JsonField spelling = model["unk_token"]; !spelling.IsNull()) {
    unknown_ = Find(spelling.RequiredString());
    if (!unknown_) spelling.Reject("is not in the vocabulary");
  }
  if (!model["byte_fallback"].BoolOr(false)) return;
  for (int byte = 0; byte < 256; ++byte) byte_tokens_[byte] = Find(fmt::format("<0x{:02X}>", byte));
}

void WordModel::RefuseLongWord() {
  throw Error("A word of more than {} characters is too long to tokenize. Break it up.",
              kMaxWordSymbols);
}

std::optional<TokenId> WordModel::Find(std::string_view spelling) const {
  const std::optional<TokenId> token = spellings_->Find(spelling);
  return token && ToIndex(*token) < size_ ? token : std::nullopt;
}

std::optional<TokenId> WordModel::FindAllowed(std::string_view spelling,
                                              const WordScratch& scratch) const {
  const std::optional<TokenId> token = Find(spelling);
  return token && !scratch.barred.contains(*token) ? token : std::nullopt;
}

bool WordModel::HasByteTokens(std::string_view bytes) const {
  return std::ranges::all_of(bytes,
                             [this](unsigned char byte) { return byte_tokens_[byte].has_value(); });
}

}  // namespace lockstep::bpe
