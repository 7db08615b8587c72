#include "sampling/sampling_rules.h"

#include <algorithm>
#include <bit>
#include <map>

namespace lockstep {
namespace {

constexpr float kMaxBias = 100;
constexpr float kMinTemperature = 0.01F;

std::vector<TokenId> Distinct(std::span<const TokenId> tokens) {
  std::vector<TokenId> distinct(tokens.begin(), tokens.end());
  std::ranges::sort(distinct);
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  return distinct;
}

std::vector<TokenValue> ClampedBias(std::span<const TokenValue> requested) {
  std::map<TokenId, float> latest;
  for (const auto& [token, value] : requested) latest[token] = value;
  std::vector<TokenValue> bias;
  bias.reserve(latest.size());
  for (const auto& [token, value] : latest) {
    bias.push_back({token, std::clamp(value, -kMaxBias, kMaxBias)});
  }
  return bias;
}

bool EndsWith(std::span<const TokenId> tokens, std::span<const TokenId> end) {
  return tokens.size() >= end.size() && std::ranges::equal(tokens.last(end.size()), end);
}

// `tokens` are distinct.
bool HoldsOnly(const TokenMask& mask, std::span<const TokenId> tokens) {
  std::ptrdiff_t size = 0;
  for (const std::uint32_t word : mask) size += std::popcount(word);
  return size ==
         std::ranges::count_if(tokens, [&](TokenId token) { return Contains(mask, token); });
}

}  // namespace

SamplingRules::SamplingRules(const SamplingOptions& options, std::span<const TokenId> prompt,
                             const EarlyStopBan& ban)
    : fixed_{.allowed = Distinct(options.allowed_token_ids),
             .bias = ClampedBias(options.logit_bias),
             .repetition_penalty = options.repetition_penalty,
             .temperature = options.greedy() ? 0 : std::max(options.temperature, kMinTemperature),
             .min_p = options.min_p,
             .top_k = std::max(options.top_k, 0),
             .top_p = options.top_p,
             .seed = options.seed,
             .position = Count(prompt)},
      frequency_penalty_(options.frequency_penalty),
      presence_penalty_(options.presence_penalty),
      bad_words_(options.bad_words),
      ban_{ban.min_tokens, Distinct(ban.tokens)} {
  for (const auto& word : bad_words_) longest_bad_word_ = std::max(longest_bad_word_, Count(word));
  if (fixed_.repetition_penalty != 1) history_.seen = Distinct(prompt);
}

std::vector<SampleSpec> SamplingRules::Specs(
    std::span<const TokenId> drafts,
    std::span<const std::shared_ptr<const TokenMask>> masks) const {
  std::vector<SampleSpec> specs;
  specs.reserve(drafts.size() + 1);
  const auto add = [&](const History& history) {
    std::shared_ptr<const TokenMask> mask = masks.empty() ? nullptr : masks[specs.size()];
    ApplyHistory(history, std::move(mask), specs.emplace_back(fixed_));
  };
  add(history_);
  if (drafts.empty()) return specs;

  History imagined = history_;
  for (const TokenId draft : drafts) {
    Record(draft, imagined);
    add(imagined);
  }
  return specs;
}

int SamplingRules::ListedTokens() const {
  return Count(fixed_.allowed) + Count(fixed_.bias) + Count(ban_.tokens) + Count(bad_words_) +
         Count(history_.seen) + Count(history_.counts);
}

void SamplingRules::Record(TokenId token, History& history) const {
  ++history.output_length;
  if (fixed_.repetition_penalty != 1) {
    const auto place = std::ranges::lower_bound(history.seen, token);
    if (place == history.seen.end() || *place != token) history.seen.insert(place, token);
  }
  if (frequency_penalty_ != 0 || presence_penalty_ != 0) {
    auto place = std::ranges::lower_bound(history.counts, std::pair(token, 0));
    if (place == history.counts.end() || place->first != token) {
      place = history.counts.emplace(place, token, 0);
    }
    ++place->second;
  }
  if (bad_words_.empty()) return;
  history.recent.push_back(token);
  if (Count(history.recent) > longest_bad_word_) history.recent.erase(history.recent.begin());
}

void SamplingRules::ApplyHistory(const History& history, std::shared_ptr<const TokenMask> mask,
                                 SampleSpec& spec) const {
  spec.position += history.output_length;
  // A grammar that is finished ends the reply, whatever min_tokens says.
  if (history.output_length < ban_.min_tokens && !(mask && HoldsOnly(*mask, ban_.tokens))) {
    spec.banned = ban_.tokens;
  }
  spec.grammar_mask = std::move(mask);
  for (const std::span<const TokenId> word : bad_words_) {
    if (EndsWith(history.recent, word.first(word.size() - 1))) spec.banned.push_back(word.back());
  }
  spec.repeated = history.seen;
  spec.penalties.reserve(history.counts.size());
  for (const auto& [token, count] : history.counts) {
    spec.penalties.push_back(
        {token, frequency_penalty_ * static_cast<float>(count) + presence_penalty_});
  }
}

}  // namespace lockstep
