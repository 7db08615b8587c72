#include "ops/cpu/sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "base/check.h"
#include "base/float_mode.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/math.h"

namespace lockstep::cpu {
namespace {

constexpr float kMasked = -math::kInfinity;
constexpr float kLargest = std::numeric_limits<float>::max();
constexpr int kChunk = 256;  // Tokens that a selection takes in at once.

constexpr auto kBetter = [](const TokenValue& a, const TokenValue& b) {
  return a.value != b.value ? a.value > b.value : a.token < b.token;
};

template <typename Float>
Float& At(std::span<Float> row, TokenId token) {
  CHECK(ToIndex(token) >= 0 && ToIndex(token) < Count(row), "token {} in a row of {}",
        ToIndex(token), row.size());
  return row[ToIndex(token)];
}

// An extreme option must not make an infinity, whose distance from another is NaN.
float Saturate(float z) { return std::clamp(z, -kLargest, kLargest); }

// Most words of a grammar's mask are empty or nearly full.
void KeepOnly(const TokenMask& mask, std::span<float> row) {
  for (int first = 0; first < Count(row); first += 32) {
    const std::span<float> part = row.subspan(first, std::min(32, Count(row) - first));
    std::uint32_t dropped = first / 32 < Count(mask) ? ~mask[first / 32] : ~0U;
    if (dropped == ~0U) {
      std::ranges::fill(part, kMasked);
      continue;
    }
    for (; dropped != 0 && std::countr_zero(dropped) < Count(part); dropped &= dropped - 1) {
      part[std::countr_zero(dropped)] = kMasked;
    }
  }
}

bool HasAdjustments(const SampleSpec& spec) {
  return !spec.allowed.empty() || !spec.banned.empty() || !spec.bias.empty() ||
         !spec.repeated.empty() || !spec.penalties.empty();
}

void ApplyBiasAndPenalties(std::span<float> row, const SampleSpec& spec) {
  const auto change = [row](TokenId token, const auto& rule) {
    float& z = At(row, token);
    if (z != kMasked) z = Saturate(rule(z));
  };
  for (const TokenValue& bias : spec.bias)
    change(bias.token, [&](float z) { return z + bias.value; });
  const float repetition = Saturate(spec.repetition_penalty);
  for (const TokenId token : spec.repeated) {
    change(token, [&](float z) { return z > 0 ? z / repetition : z * repetition; });
  }
  for (const TokenValue& penalty : spec.penalties) {
    change(penalty.token, [&](float z) { return z - penalty.value; });
  }
}

}  // namespace

Sampler::Sampler(Isa isa) : Sampler(VectorKernelsFor(isa).sampling) {}

Sample Sampler::Run(std::span<float> logits, const SampleSpec& spec) {
  CHECK(!logits.empty(), "a row without logits");
  const StandardFloatMode float_mode;
  auto [max, finite] = kernels_->summarize(logits.data(), Count(logits));
  if (!finite) return {.status = SampleStatus::kNotFinite};
  if (spec.given) return {.token = *spec.given, .scores = Score(logits, *spec.given, spec)};

  if (spec.grammar_mask) {
    KeepOnly(*spec.grammar_mask, logits);
    max = kernels_->summarize(logits.data(), Count(logits)).max;
    if (max == kMasked) return {.status = SampleStatus::kAllMasked};
  }

  const auto reports = [&](LogprobsMode mode) {
    return spec.top_logprobs && spec.logprobs_mode == mode;
  };
  const bool raw = reports(LogprobsMode::kRawLogprobs) || reports(LogprobsMode::kRawLogits);
  if (raw) reported_.assign(logits.begin(), logits.end());

  if (HasAdjustments(spec)) {
    // Nothing moves a masked token, so these masks may as well come last.
    ApplyBiasAndPenalties(logits, spec);
    Mask(logits, spec);
    max = kernels_->summarize(logits.data(), Count(logits)).max;
    if (max == kMasked) return {.status = SampleStatus::kAllMasked};
  }

  // Drawing shifts the row, which changes logits but not log-probabilities.
  const bool greedy = spec.temperature == 0;
  const bool unshifted = !greedy && reports(LogprobsMode::kProcessedLogits);
  if (unshifted) reported_.assign(logits.begin(), logits.end());
  Sample sample{.token = greedy ? FirstWithValue(logits, max) : Draw(logits, max, spec)};
  if (unshifted) {
    for (int i = 0; i < Count(logits); ++i) {
      reported_[i] = logits[i] == kMasked ? kMasked : Saturate(reported_[i] / spec.temperature);
    }
  }
  if (spec.top_logprobs) {
    sample.scores = Score(raw || unshifted ? reported_ : logits, sample.token, spec);
  }
  return sample;
}

void Sampler::Mask(std::span<float> row, const SampleSpec& spec) {
  if (!spec.allowed.empty()) {
    candidates_.clear();
    for (const TokenId token : spec.allowed) candidates_.push_back({token, At(row, token)});
    KeepOnlyCandidates(row);
  }
  for (const TokenId token : spec.banned) At(row, token) = kMasked;
}

TokenId Sampler::FirstWithValue(std::span<const float> row, float max) {
  candidates_.clear();
  for (int first = 0; candidates_.empty(); first += kChunk) {
    CHECK(first < Count(row), "no token has the value {}", max);
    AppendChunk(row, first, max);
  }
  return candidates_.front().token;
}

TokenId Sampler::Draw(std::span<float> row, float max, const SampleSpec& spec) {
  // With the best token at zero, no temperature can make it overflow or swamp the noise.
  kernels_->rescale(row.data(), Count(row), max, Saturate(spec.temperature), row.data());
  Truncate(row, spec);
  return TokenId{kernels_->draw(row.data(), Count(row), spec.seed, spec.position)};
}

void Sampler::Truncate(std::span<float> row, const SampleSpec& spec) {
  float floor = spec.min_p > 0 ? static_cast<float>(math::Log(spec.min_p)) : kMasked;
  if (spec.top_k > 0 && spec.top_k < Count(row)) {
    SelectBest(row, spec.top_k);
    floor = std::max(floor, candidates_.back().value);
  }
  if (spec.top_p < 1) {
    SelectNucleus(row, floor, spec.top_p);
  } else if (floor > kMasked) {
    SelectFrom(row, floor);
  } else {
    return;
  }
  KeepOnlyCandidates(row);
}

TokenScores Sampler::Score(std::span<const float> row, TokenId token, const SampleSpec& spec) {
  const float value = At(row, token);
  TokenScores scores{.logprob = value, .rank = 1};
  std::array<int, kChunk> greater;
  const float above = std::nextafter(value, math::kInfinity);
  for (int first = 0; first < Count(row); first += kChunk) {
    const int count = std::min(kChunk, Count(row) - first);
    scores.rank += kernels_->collect(&row[first], count, above, greater.data());
  }
  if (const int count = spec.top_logprobs.value_or(0); count > 0) {
    SelectBest(row, std::min(count, Count(row)));
    std::ranges::sort(candidates_, kBetter);
    scores.top = candidates_;
  }
  for (const TokenId listed : spec.scored_tokens) scores.top.push_back({listed, At(row, listed)});

  if (spec.logprobs_mode == LogprobsMode::kRawLogprobs ||
      spec.logprobs_mode == LogprobsMode::kProcessedLogprobs) {
    const float max = kernels_->summarize(row.data(), Count(row)).max;
    const double log_sum = math::Log(kernels_->sum_exp(row.data(), Count(row), max));
    const auto normalize = [&](float& z) { z = static_cast<float>((z - max) - log_sum); };
    normalize(scores.logprob);
    for (TokenValue& entry : scores.top) normalize(entry.value);
  }
  return scores;
}

// Selects the `count` best tokens, of which the worst ends up last.
void Sampler::SelectBest(std::span<const float> row, int count) {
  candidates_.clear();
  float floor = kMasked;
  for (int first = 0; first < Count(row); first += kChunk) {
    AppendChunk(row, first, floor);
    if (Count(candidates_) < 2 * count && first + kChunk < Count(row)) continue;
    std::ranges::nth_element(candidates_, candidates_.begin() + count - 1, kBetter);
    candidates_.resize(count);
    // Tokens still to come lose a tie.
    floor = std::nextafter(candidates_.back().value, math::kInfinity);
  }
}

// Selects the fewest best tokens that hold `top_p` of the weight of those from `floor` up.
void Sampler::SelectNucleus(std::span<const float> row, float floor, float top_p) {
  weights_.resize(row.size());
  const std::uint64_t total = kernels_->weigh(row.data(), Count(row), floor, weights_.data());
  const auto share = static_cast<std::uint64_t>(std::ceil(static_cast<double>(total) * top_p));
  std::uint64_t needed = std::clamp<std::uint64_t>(share, 1, total);

  // Even a whole row of tokens this light would fit in what is dropped.
  const double light = std::max(static_cast<double>(total - needed) / Count(row), 1.0);
  floor = std::max(floor, static_cast<float>(math::Log(light / kUnitWeight) - 0.01));
  SelectFrom(row, floor);
  const auto weight_of = [&](const TokenValue& entry) {
    return static_cast<std::int64_t>(weights_[ToIndex(entry.token)]);
  };

  // Many candidates first go into bands by value, which leaves one band in doubt.
  auto low = candidates_.begin();
  if (Count(candidates_) > kChunk) {
    constexpr float kBandWidth = -1.0F / 16;
    std::array<std::uint64_t, 448> bands{};  // Down to a weight of one.
    for (const TokenValue& entry : candidates_) {
      bands[static_cast<int>(entry.value / kBandWidth)] += weight_of(entry);
    }
    float top = 0;
    for (int band = 0; bands[band] < needed; top += kBandWidth) needed -= bands[band++];
    SelectFrom(row, std::max(floor, top + kBandWidth));
    low = std::partition(candidates_.begin(), candidates_.end(),
                         [top](const TokenValue& entry) { return entry.value > top; });
  }

  // Bisects for the last token that is needed, without sorting either side.
  auto high = candidates_.end();
  while (high - low > 1) {
    const auto middle = low + (high - low) / 2;
    std::nth_element(low, middle, high, kBetter);
    std::uint64_t weight = 0;
    for (const TokenValue& entry : std::span(low, middle)) weight += weight_of(entry);
    if (weight >= needed) {
      high = middle;
    } else {
      needed -= weight;
      low = middle;
    }
  }
  candidates_.erase(high, candidates_.end());
}

void Sampler::SelectFrom(std::span<const float> row, float floor) {
  candidates_.clear();
  for (int first = 0; first < Count(row); first += kChunk) AppendChunk(row, first, floor);
}

void Sampler::AppendChunk(std::span<const float> row, int first, float floor) {
  std::array<int, kChunk> indices;
  const int count = std::min(kChunk, Count(row) - first);
  const int found = kernels_->collect(&row[first], count, floor, indices.data());
  if (found == 0) return;
  candidates_.resize(candidates_.size() + found);
  std::transform(indices.begin(), indices.begin() + found, candidates_.end() - found,
                 [&](int i) { return TokenValue{TokenId{first + i}, row[first + i]}; });
}

void Sampler::KeepOnlyCandidates(std::span<float> row) const {
  std::ranges::fill(row, kMasked);
  for (const auto& [token, value] : candidates_) row[ToIndex(token)] = value;
}

}  // namespace lockstep::cpu
