#include "grammar/matcher_state.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/error.h"
#include "grammar/distinct_items.h"
#include "grammar/json_layout.h"
#include "grammar/lookahead.h"
#include "grammar/time_limit.h"
#include "text/utf8.h"

namespace lockstep::grammar {
namespace {

// Forced text is followed for this many bytes to a token.
constexpr std::size_t kBytesPerToken = 12;

// What may follow white space in JSON.
constexpr std::string_view kJsonStarts = "\"{}[],:tfn-0123456789";
// The characters that are tried after forced text, the likelier ones first.
constexpr std::string_view kContinuations =
    "etaoinsrhldcumfpgwybvkxjqz,1234567890\"{}[]ETAOINSRHLDCUMFPGWYBVKXJQZ_-.<\n ";

void Set(TokenMask& mask, TokenId token, bool allowed) {
  const auto id = static_cast<std::uint32_t>(token);
  mask[id / 32] = (mask[id / 32] & ~(1U << id % 32)) | static_cast<std::uint32_t>(allowed)
                                                           << id % 32;
}

// The library matches bytes; special and stop tokens are dealt with here.
class MatcherState final : public GrammarState {
 public:
  MatcherState(std::shared_ptr<const CompiledConstraint> constraint,
               std::span<const TokenId> stop_tokens)
      : constraint_(std::move(constraint)),
        stop_tokens_(stop_tokens.begin(), stop_tokens.end()),
        matcher_(constraint_->start) {
    std::erase_if(stop_tokens_, [this](TokenId token) {
      return ToIndex(token) < 0 || ToIndex(token) >= constraint_->head_size;
    });
  }

  std::unique_ptr<GrammarState> Fork() const override {
    auto fork = std::make_unique<MatcherState>(*this);
    if (!spoilt_) fork->matcher_ = matcher_.Fork();  // A copy of a matcher shares its state.
    return fork;
  }

  std::shared_ptr<const TokenMask> Mask() override {
    if (mask_ == nullptr) mask_ = std::make_shared<const TokenMask>(ComputeMask());
    return mask_;
  }

  void Accept(TokenId token) override {
    stopped_ = stopped_ || IsStop(token);
    if (stopped_) return;
    Repair();
    const TimeLimit time_limit(constraint_->token_timeout);
    const std::string bytes(vocabulary().Bytes(token));
    if (constraint_->has_unique_arrays) distinct_.Accept(matcher_, bytes);
    if (bytes.empty() || !matcher_.AcceptString(bytes)) {
      throw Error("Token {} does not continue the constrained output.", ToIndex(token));
    }
    accepted_ += bytes;
    layout_.Read(bytes);
    mask_ = nullptr;
  }

  std::vector<TokenId> Forced(int limit) override {
    if (stopped_ || !forces_ || limit <= 0) return {};
    try {
      std::vector<TokenId> tokens = FindForced(limit);
      if (LeadsToRepeat(tokens)) tokens.clear();
      return tokens;
    } catch (...) {
      spoilt_ = true;
      forces_ = false;
      throw;
    }
  }

 private:
  const Vocabulary& vocabulary() const { return constraint_->tokenizer.vocabulary(); }
  bool IsStop(TokenId token) const { return std::ranges::count(stop_tokens_, token) > 0; }
  bool Accepts(const std::string& bytes) { return Lookahead(matcher_).Advance(bytes); }

  // An exception leaves the library's matcher wherever it had got to. A request outlives one that
  // only cost it a draft, so the matcher reads the output again, which it has done in time before.
  void Repair() {
    if (!spoilt_) return;
    matcher_ = constraint_->start.Fork();
    if (!accepted_.empty() && !matcher_.AcceptString(accepted_))
      throw Error("The constraint has lost its place.");
    spoilt_ = false;
  }

  TokenMask ComputeMask() {
    Repair();
    const int size = constraint_->head_size;
    TokenMask mask(CeilDiv(size, 32));
    std::int64_t words = std::ssize(mask);
    DLTensor tensor{.data = mask.data(),
                    .device = {kDLCPU, 0},
                    .ndim = 1,
                    .dtype = xgrammar::GetBitmaskDLType(),
                    .shape = &words};
    const TimeLimit time_limit(constraint_->token_timeout);
    matcher_.FillNextTokenBitmask(&tensor);
    if (size % 32 != 0) mask.back() &= (1U << size % 32) - 1;

    if (constraint_->has_unique_arrays) {
      for (const TokenId token :
           distinct_.Repeating(matcher_, mask, vocabulary(), constraint_->separating_tokens)) {
        Set(mask, token, false);
      }
    }
    for (const TokenId token : stop_tokens_) Set(mask, token, matcher_.IsCompleted());
    for (const TokenId marker : constraint_->markers) {
      if (MarkerFits(marker)) Set(mask, marker, true);
    }
    return mask;
  }

  bool MarkerFits(TokenId marker) {
    std::string text(vocabulary().Bytes(marker));
    {
      Lookahead lookahead(matcher_);
      if (!lookahead.Advance(text)) return false;
      if (IsStop(marker) && !matcher_.IsCompleted()) return false;
    }
    // Where a misspelling fits too, as in a JSON string, the marker would be mere text. Free text,
    // which alone takes bytes that are not UTF-8, is exempt: its rule bars markers that do not
    // belong.
    text.back() = '\x7F';
    return !Accepts(text) || Accepts("\xFF");
  }

  // A guess at white space can end a number where it equals an earlier item.
  bool LeadsToRepeat(const std::vector<TokenId>& tokens) {
    if (!constraint_->has_unique_arrays) return false;
    const TimeLimit time_limit(constraint_->token_timeout);
    std::string bytes;
    for (const TokenId token : tokens) bytes += vocabulary().Bytes(token);
    return !distinct_.Allows(matcher_, bytes);
  }

  std::vector<TokenId> FindForced(int limit) {
    Repair();
    const TimeLimit time_limit(constraint_->token_timeout);
    Lookahead lookahead(matcher_);
    std::string text = FollowForcedText(lookahead, kBytesPerToken * (limit + 1));
    const std::size_t certain = text.size();
    // A tokenizer cannot start inside a character.
    if (text.empty() || IsContinuationByte(text[0])) return {};

    // The last token may merge with what follows. A plausible sequel shows whether it does.
    const auto sequel =
        std::ranges::find_if(kContinuations, [&](char next) { return lookahead.Advance({next}); });
    if (sequel != kContinuations.end()) text += *sequel + matcher_.FindJumpForwardString();
    text.resize(std::min(text.size(), kBytesPerToken * (limit + 2)));
    return Tokenise(text, certain, limit);
  }

  // Goes on while there is one way, apart from white space in JSON, which it guesses.
  std::string FollowForcedText(Lookahead& lookahead, std::size_t enough) {
    JsonLayout layout = layout_;
    std::string text;
    const auto take = [&](const std::string& bytes) {
      if (!lookahead.Advance(bytes)) return false;
      layout.Read(bytes);
      text += bytes;
      return true;
    };
    while (take(matcher_.FindJumpForwardString().substr(0, enough)) && text.size() < enough &&
           !matcher_.IsCompleted()) {
      std::string ways;
      for (const char next : kJsonStarts) {
        if (ways.size() < 2 && Accepts({next})) ways += next;
      }
      if (ways.empty()) break;
      const std::string spaces = layout.GuessBefore(ways[0]);
      if (ways.size() > 1) {
        if (Accepts(spaces + ways[0]) && !Accepts("a")) take(spaces);
        break;
      }
      // Without white space to choose from, the choice is among characters that were not tried.
      if (!Accepts(" ") && !Accepts("\n")) break;
      if (!take(spaces + ways) && !take(ways)) break;
    }
    return text;
  }

  // The tokens of `text` that lie within its first `certain` bytes.
  std::vector<TokenId> Tokenise(std::string_view text, std::size_t certain, int limit) const {
    // Some tokenizers put a space before a text. A leading newline keeps that space from ours.
    const bool anchored = vocabulary().strips_first_space();
    std::string characters = anchored ? "\n" : "";
    AppendCharacters(text, characters);
    std::vector<TokenId> tokens =
        constraint_->tokenizer.Encode(characters, /*add_special_tokens=*/false);
    if (anchored) {
      const auto anchor = std::ranges::find_if(
          tokens, [&](TokenId token) { return vocabulary().Bytes(token).ends_with('\n'); });
      tokens.erase(tokens.begin(), anchor == tokens.end() ? anchor : anchor + 1);
    }

    std::string_view rest = text.substr(0, certain);
    int kept = 0;
    for (; kept < std::min(limit, Count(tokens)); ++kept) {
      const TokenId token = tokens[kept];
      const bool masked =
          IsStop(token) || ToIndex(token) >= constraint_->head_size ||
          (vocabulary().IsSpecial(token) && std::ranges::count(constraint_->markers, token) == 0);
      if (masked || !rest.starts_with(vocabulary().Bytes(token))) break;
      rest.remove_prefix(vocabulary().Bytes(token).size());
    }
    tokens.resize(kept);
    return tokens;
  }

  std::shared_ptr<const CompiledConstraint> constraint_;
  std::vector<TokenId> stop_tokens_;
  xgrammar::GrammarMatcher matcher_;
  std::string accepted_;
  JsonLayout layout_;
  DistinctItems distinct_;
  std::shared_ptr<const TokenMask> mask_;  // Caches the mask until the next token.
  bool stopped_ = false;
  // Repair must run before `matcher_` is used. A new state starts so, to take little memory.
  bool spoilt_ = true;
  bool forces_ = true;  // False once a search for forced text has failed.
};

}  // namespace

std::unique_ptr<GrammarState> StartMatcher(std::shared_ptr<const CompiledConstraint> constraint,
                                           std::span<const TokenId> stop_tokens) {
  return std::make_unique<MatcherState>(std::move(constraint), stop_tokens);
}

}  // namespace lockstep::grammar
