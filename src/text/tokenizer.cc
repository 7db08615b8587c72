#include "text/tokenizer.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"
#include "text/bpe/added_tokens.h"
#include "text/bpe/decoder.h"
#include "text/bpe/frame.h"
#include "text/bpe/json_field.h"
#include "text/bpe/model.h"
#include "text/bpe/normalizer.h"
#include "text/bpe/pre_tokenizer.h"
#include "text/bpe/spellings.h"
#include "text/detokenizer.h"
#include "text/utf8.h"

namespace lockstep {
namespace {

void CheckOutline(const bpe::JsonField& root) {
  // Truncation and padding are left over from training. transformers ignores them too.
  root.AllowOnly({"version", "truncation", "padding", "added_tokens", "normalizer", "pre_tokenizer",
                  "post_processor", "decoder", "model"});
  // The oldest files, such as GPT-2's, name no type.
  const bpe::JsonField type = root["model"]["type"];
  if (!type.IsNull() && type.String() != "BPE") type.Unsupported();
}

// The added tokens, each with the content that it has in the text where it is looked for.
std::vector<bpe::AddedToken> Normalize(std::vector<bpe::AddedToken> tokens,
                                       const bpe::Normalizer& normalizer) {
  for (bpe::AddedToken& token : tokens) {
    if (token.normalized) token.content = normalizer.Apply(token.content);
  }
  return tokens;
}

bpe::TokenFinder FinderOf(std::vector<bpe::AddedToken> tokens, bool normalized) {
  std::erase_if(tokens, [&](const auto& token) { return token.normalized != normalized; });
  return bpe::TokenFinder(std::move(tokens));
}

}  // namespace

struct Tokenizer::Parts {
  explicit Parts(const bpe::JsonField& root)
      : normalizer(root["normalizer"]),
        pre_tokenizer(root["pre_tokenizer"]),
        spellings(root["model"]["vocab"]),
        model(root["model"], spellings),
        added(Normalize(bpe::ReadAddedTokens(root["added_tokens"], spellings), normalizer)),
        raw_tokens(FinderOf(added, /*normalized=*/false)),
        normalized_tokens(FinderOf(added, /*normalized=*/true)),
        frame(bpe::ReadFrame(root["post_processor"], spellings.size())),
        vocabulary(bpe::DecodeVocabulary(root["decoder"], spellings, added)) {}

  bpe::Normalizer normalizer;
  bpe::PreTokenizer pre_tokenizer;
  bpe::Spellings spellings;
  bpe::Model model;  // Before `added`, whose tokens no merge may make.
  std::vector<bpe::AddedToken> added;
  bpe::TokenFinder raw_tokens;
  bpe::TokenFinder normalized_tokens;
  bpe::Frame frame;
  Vocabulary vocabulary;
};

Tokenizer::Tokenizer(const std::filesystem::path& tokenizer_json) {
  bpe::JsonField::Read(tokenizer_json, [this](const bpe::JsonField& root) {
    CheckOutline(root);
    parts_ = std::make_unique<Parts>(root);
  });
}

Tokenizer::~Tokenizer() = default;

std::vector<TokenId> Tokenizer::Encode(std::string_view text, bool add_special_tokens) const {
  if (!IsUtf8(text)) throw Error("The text is not valid UTF-8. Convert it to UTF-8.");
  const Parts& parts = *parts_;
  std::vector<TokenId> ids;
  if (add_special_tokens) ids = parts.frame.before;

  bpe::Model::Scratch scratch;
  const bpe::PieceSink encode_words = parts.pre_tokenizer.Into(
      [&](std::string_view word, bool /*opens_text*/) { parts.model.Encode(word, scratch, ids); });
  const auto encode_plain = [&](std::string_view plain, bool opens_text) {
    parts.normalized_tokens.Split(parts.normalizer.Apply(plain), opens_text, encode_words, ids);
  };
  parts.raw_tokens.Split(text, /*opens_text=*/true, encode_plain, ids);

  if (add_special_tokens) std::ranges::copy(parts.frame.after, std::back_inserter(ids));
  return ids;
}

std::string Tokenizer::Decode(std::span<const TokenId> tokens, bool skip_special_tokens) const {
  std::string text;
  Detokenizer detokenizer(vocabulary(), skip_special_tokens);
  for (const TokenId token : tokens) detokenizer.Append(token, text);
  detokenizer.Finish(text);
  if (vocabulary().strips_first_space() && text.starts_with(' ')) text.erase(0, 1);
  return text;
}

std::string_view Tokenizer::Spelling(TokenId token) const { return parts_->spellings.Of(token); }

std::optional<TokenId> Tokenizer::Find(std::string_view spelling) const {
  return parts_->spellings.Find(spelling);
}

const Vocabulary& Tokenizer::vocabulary() const { return parts_->vocabulary; }

}  // namespace lockstep
