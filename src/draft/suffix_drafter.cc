#include "draft/suffix_drafter.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "checkpoint/digest.h"

namespace lockstep {
namespace {

constexpr int kHashedTokens = 3;
constexpr int kMaxCandidates = 64;

// Token by token, what most of `continuations` say; a tie goes to the earliest of them.
std::vector<TokenId> Majority(std::vector<std::span<const TokenId>> continuations, int limit) {
  std::vector<TokenId> tokens;
  for (int i = 0; i < limit; ++i) {
    std::erase_if(continuations, [&](auto text) {
      return Count(text) == i || (i > 0 && text[i - 1] != tokens.back());
    });
    if (continuations.empty()) break;
    std::map<TokenId, int> votes;
    for (const auto text : continuations) ++votes[text[i]];
    tokens.push_back(
        std::ranges::max(continuations, {}, [&](auto text) { return votes[text[i]]; })[i]);
  }
  return tokens;
}

}  // namespace

SuffixDrafter::SuffixDrafter(const SuffixOptions& options)
    : options_(options), newest_(std::max(options.max_tokens, 1)) {}

SuffixDrafter::Place& SuffixDrafter::Newest(std::string_view salt, std::span<const TokenId> text) {
  const auto last = std::as_bytes(text.last(kHashedTokens));
  return newest_[Digest().Add(options_.secret).Add(salt).Add(last).value() % newest_.size()];
}

Draft SuffixDrafter::Propose(const DraftQuery& query) {
  if (replies_.empty() || Count(query.tokens) < kHashedTokens) return {};
  int best = std::min(kHashedTokens, options_.longest_match);
  std::vector<std::span<const TokenId>> continuations;
  Place place = Newest(query.cache_namespace, query.tokens);
  for (int seen = 0; seen < kMaxCandidates && place >= replies_.front().first; ++seen) {
    const Reply& reply = *std::prev(std::ranges::upper_bound(replies_, place, {}, &Reply::first));
    const std::span<const TokenId> text = reply.tokens;
    const auto index = static_cast<int>(place - reply.first);
    place = reply.previous[index];
    if (reply.salt != query.cache_namespace) continue;

    const int match = CommonSuffix(text.first(index + 1), query.tokens, options_.longest_match);
    if (match < best) continue;
    if (std::exchange(best, match) < match) continuations.clear();
    continuations.push_back(text.subspan(index + 1));
  }
  return {Majority(std::move(continuations), query.limit), best};
}

void SuffixDrafter::Remember(const DraftQuery& finished) {
  // With the end of the prompt, so that the reply's first tokens can be found too.
  const auto text =
      finished.tokens.subspan(std::max(0, finished.prompt_length - options_.longest_match));
  Reply reply{.first = next_,
              .salt = std::string(finished.cache_namespace),
              .tokens = {text.begin(), text.end()},
              .previous = std::vector<Place>(text.size())};
  replies_.push_back(std::move(reply));
  for (int end = kHashedTokens; end < Count(text); ++end) {
    Place& newest = Newest(finished.cache_namespace, text.first(end));
    replies_.back().previous[end - 1] = std::exchange(newest, next_ + end - 1);
  }
  next_ += Count(text);

  while (!replies_.empty() && (Count(replies_) > options_.max_replies ||
                               next_ - replies_.front().first > options_.max_tokens)) {
    replies_.pop_front();
  }
}

}  // namespace lockstep
