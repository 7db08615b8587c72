#include "text/tokenizer.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "text/bpe/added_tokens.h"
#include "text/bpe/declared_tokens.h"
#include "text/bpe/decoder.h"
#include "text/bpe/frame.h"
#include "text/bpe/json_field.h"
#include "text/bpe/normalizer.h"
#include "text/bpe/pre_tokenizer.h"
#include "text/bpe/spellings.h"
#include "text/bpe/word_model.h"
#include "text/detokenizer.h"
#include "text/tokenizer_class.h"
#include "text/utf8.h"

namespace lockstep {
namespace {

void CheckOutline(const bpe::JsonField& root) {
  // Truncation and padding are left over from training. transformers ignores them too.
  root.AllowOnly({"version", "truncation", "padding", "added_tokens", "normalizer", "pre_tokenizer",
                  "post_processor", "decoder", "model"});
  root["model"].Required();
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
  Parts(const bpe::JsonField& root, const TokenizerConfig& config)
      : normalizer(root["normalizer"]),
        pre_tokenizer(root["pre_tokenizer"]),
        spellings(root["model"]["vocab"]),
        model(bpe::WordModel::Read(root["model"], spellings)),
        model_size(spellings.size()),
        added(
            Normalize(bpe::WithDeclaredTokens(bpe::ReadAddedTokens(root["added_tokens"], spellings),
                                              config, spellings),
                      normalizer)),
        raw_tokens(FinderOf(added, /*normalized=*/false)),
        normalized_tokens(FinderOf(added, /*normalized=*/true)),
        frame(bpe::ReadFrame(root["post_processor"], spellings.size())),
        vocabulary(bpe::DecodeVocabulary(root, spellings, added)),
        is_tekken(config.tekken_version > 0) {}

  bpe::Normalizer normalizer;
  bpe::PreTokenizer pre_tokenizer;
  bpe::Spellings spellings;
  std::unique_ptr<const bpe::WordModel> model;  // Before `added`, whose tokens it must not make.
  int model_size;                               // The model makes only ids below this.
  std::vector<bpe::AddedToken> added;
  bpe::TokenFinder raw_tokens;
  bpe::TokenFinder normalized_tokens;
  bpe::Frame frame;
  Vocabulary vocabulary;
  bool is_tekken;
};

// Encodes one text. It borrows all that it is given.
class Tokenizer::Encoder {
 public:
  Encoder(const Parts& parts, std::string_view text, const PromptText& authors)
      : parts_(parts),
        text_(text),
        authors_(authors),
        encode_words_(parts.pre_tokenizer.Into([this](std::string_view word, bool /*opens_text*/) {
          parts_.model->Encode(word, scratch_, ids_);
        })) {}

  std::vector<TokenId> Run(bool add_special_tokens) && {
    if (!IsUtf8(text_)) throw Error("The text is not valid UTF-8. Convert it to UTF-8.");
    if (!authors_.quotations.empty()) BarGuardedTokens();
    if (add_special_tokens) ids_ = parts_.frame.before;
    std::size_t done = 0;
    for (const std::size_t cut : authors_.cuts) EncodeRaw(std::exchange(done, cut), cut);
    EncodeRaw(done, text_.size());
    if (add_special_tokens) std::ranges::copy(parts_.frame.after, std::back_inserter(ids_));
    return std::move(ids_);
  }

 private:
  bool IsMarker(TokenId token) const { return std::ranges::binary_search(authors_.markers, token); }

  // Admits never sees a token that a quotation spells only after a later step. Even NFC makes a K
  // of the Kelvin sign, and Metaspace a mark of a space.
  void BarGuardedTokens() {
    for (const bpe::AddedToken& token : parts_.added) {
      if (ToIndex(token.id) < parts_.model_size && (token.special || IsMarker(token.id))) {
        scratch_.barred.insert(token.id);
      }
    }
  }

  bool Admits(const bpe::AddedToken& token, std::size_t offset,
              std::span<const Quotation> quotations) const {
    const Author author =
        LeastTrusted(Overlapping(quotations, offset, offset + token.content.size()));
    if (author == Author::kOperator) return true;
    return !token.special && (author == Author::kModel || !IsMarker(token.id));
  }

  void EncodeRaw(std::size_t begin, std::size_t end) {
    const auto admits = [&](const bpe::AddedToken& token, std::size_t offset) {
      return Admits(token, begin + offset, authors_.quotations);
    };
    const auto between = [this](std::string_view plain, bool opens_text) {
      EncodeNormalized(plain, opens_text);
    };
    parts_.raw_tokens.Split(text_.substr(begin, end - begin), /*opens_text=*/begin == 0, admits,
                            between, ids_);
  }

  // `plain` lies within the text, between the tokens that are found before normalisation.
  void EncodeNormalized(std::string_view plain, bool opens_text) {
    const std::size_t start = plain.data() - text_.data();
    std::vector<Quotation> quotations;
    std::vector<std::size_t> offsets;
    if (!parts_.normalized_tokens.empty()) {
      for (const Quotation& quotation :
           Overlapping(authors_.quotations, start, start + plain.size())) {
        const std::size_t begin = std::max(quotation.begin, start) - start;
        std::size_t end = std::min(quotation.end - start, plain.size());
        // A token that the normaliser has put a space before may take it from a message.
        while (end > begin && plain[end - 1] == ' ') --end;
        if (begin == end) continue;
        quotations.push_back(quotation);
        offsets.insert(offsets.end(), {begin, end});
      }
    }
    const std::string normalized = parts_.normalizer.Apply(plain, offsets);
    for (auto offset = offsets.begin(); Quotation & quotation : quotations) {
      quotation.begin = *offset++;
      quotation.end = *offset++;
    }
    const auto admits = [&](const bpe::AddedToken& token, std::size_t offset) {
      return Admits(token, offset, quotations);
    };
    parts_.normalized_tokens.Split(normalized, opens_text, admits, encode_words_, ids_);
  }

  const Parts& parts_;
  std::string_view text_;
  const PromptText& authors_;  // Says who wrote each byte. Its own text is not read.
  bpe::PieceSink encode_words_;
  bpe::WordScratch scratch_;
  std::vector<TokenId> ids_;
};

Tokenizer::Tokenizer(const std::filesystem::path& tokenizer_json, const TokenizerConfig& config)
    : Tokenizer(ReadJsonFile(tokenizer_json), tokenizer_json.string(), config) {}

Tokenizer::Tokenizer(Json definition, const std::string& origin, const TokenizerConfig& config) {
  ApplyTokenizerClass(config, definition);
  bpe::JsonField::Read(definition, origin, [&](const bpe::JsonField& root) {
    CheckOutline(root);
    parts_ = std::make_unique<Parts>(root, config);
  });
}

Tokenizer::~Tokenizer() = default;

std::vector<TokenId> Tokenizer::Encode(std::string_view text, bool add_special_tokens) const {
  return Encoder(*parts_, text, PromptText{}).Run(add_special_tokens);
}

std::vector<TokenId> Tokenizer::EncodeRawPrompt(std::string_view text,
                                                bool add_special_tokens) const {
  if (!parts_->is_tekken) return Encode(text, add_special_tokens);
  return Encode(PromptText::By(Author::kUser, text), add_special_tokens);
}

std::vector<TokenId> Tokenizer::Encode(const PromptText& prompt, bool add_special_tokens) const {
  return Encoder(*parts_, prompt.text, prompt).Run(add_special_tokens);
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

std::vector<TokenId> Tokenizer::AddedTokens() const {
  std::vector<TokenId> ids(parts_->added.size());
  std::ranges::transform(parts_->added, ids.begin(), &bpe::AddedToken::id);
  return ids;
}

}  // namespace lockstep
