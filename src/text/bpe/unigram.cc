#include "text/bpe/unigram.h"

#include <algorithm>
#include <cstddef>

#include "base/error.h"
#include "text/utf8.h"

namespace lockstep::bpe {
namespace {

// A longer piece would make each byte of a text cost that many look-ups.
constexpr std::size_t kMaxPieceBytes = 512;
// Stands for an unknown character in a model that has no token for one.
constexpr TokenId kNoPiece{-1};

}  // namespace

Unigram::Unigram(const JsonField& model, const Spellings& spellings) : WordModel(model, spellings) {
  model.AllowOnly({"type", "vocab", "unk_id", "byte_fallback"});
  for (const JsonField& entry : model["vocab"].Elements()) {
    const std::string_view piece = spellings.Of(TokenId{Count(scores_)});
    if (piece.size() > kMaxPieceBytes) entry.Unsupported();
    scores_.push_back(*entry.Elements().back().Required().Number(-1e30, 1e30));
    for (std::size_t size = 1; size < piece.size(); ++size) {
      if (!IsContinuationByte(piece[size])) prefixes_.insert(piece.substr(0, size));
    }
  }
  if (const auto id = model["unk_id"].Int(0, Count(scores_) - 1)) unknown_id_ = TokenId{*id};
  constexpr double kUnknownPenalty = 10;
  unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
}

// The Viterbi algorithm. Of equal ways, the one whose last piece is longest wins.
std::vector<Unigram::Step> Unigram::FindBestSteps(std::string_view word,
                                                  const WordScratch& scratch) const {
  std::vector<Step> steps(word.size() + 1);
  for (std::size_t start = 0; start < word.size(); start += ScanUtf8(word.substr(start)).size) {
    const auto offer = [&](std::size_t end, TokenId token, double score) {
      const double total = steps[start].total + score;
      if (steps[end].start >= 0 && total <= steps[end].total) return;
      steps[end] = {total, static_cast<int>(start), token};
    };
    for (std::size_t end = start; end < word.size();) {
      const bool is_one_character = end == start;
      end += ScanUtf8(word.substr(end)).size;
      const std::string_view piece = word.substr(start, end - start);
      if (const std::optional<TokenId> token = FindAllowed(piece, scratch)) {
        offer(end, *token, scores_[ToIndex(*token)]);
      } else if (is_one_character) {
        offer(end, unknown_id_.value_or(kNoPiece), unknown_score_);
      }
      if (!prefixes_.contains(piece)) break;
    }
  }
  return steps;
}

// Appends the tokens of a run of unknown characters, last first.
void Unigram::EncodeUnknown(std::string_view run, const WordScratch& scratch,
                            std::vector<TokenId>& ids) const {
  if (const std::optional<TokenId> token = FindAllowed(run, scratch)) {
    ids.push_back(*token);
  } else if (HasByteTokens(run)) {
    for (auto byte = run.rbegin(); byte != run.rend(); ++byte) ids.push_back(ByteToken(*byte));
  } else if (unknown_id_) {
    ids.push_back(*unknown_id_);
  } else {
    throw Error("The tokenizer has no token for \"{:.20}\". Leave that out of the text.", run);
  }
}

void Unigram::Encode(std::string_view word, WordScratch& scratch, std::vector<TokenId>& ids) const {
  if (std::ssize(word) - std::ranges::count_if(word, IsContinuationByte) > kMaxWordSymbols) {
    RefuseLongWord();
  }
  const std::vector<Step> steps = FindBestSteps(word, scratch);
  const TokenId unknown_piece = unknown_id_.value_or(kNoPiece);
  const std::ptrdiff_t first = std::ssize(ids);
  for (int end = Count(word); end > 0;) {
    int start = steps[end].start;
    if (steps[end].token == unknown_piece) {
      while (start > 0 && steps[start].token == unknown_piece) start = steps[start].start;
      EncodeUnknown(word.substr(start, end - start), scratch, ids);
    } else {
      ids.push_back(steps[end].token);
    }
    end = start;
  }
  std::reverse(ids.begin() + first, ids.end());
}

}  // namespace lockstep::bpe
