#include "reference.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include <Random123/philox.h>

namespace lockstep::test {
namespace {

std::vector<double> Enumerate(int mantissa_bits, int bias, int count) {
  std::vector<double> values(count);
  for (int bits = 0; bits < count; ++bits) {
    const int exponent = bits >> mantissa_bits;
    const int mantissa = bits % (1 << mantissa_bits) + (exponent > 0 ? 1 << mantissa_bits : 0);
    values[bits] = std::ldexp(mantissa, std::max(exponent, 1) - bias - mantissa_bits);
  }
  return values;
}

double Noise(std::uint64_t seed, std::uint32_t position, std::uint32_t token) {
  const r123::Philox4x32::ctr_type counter{{token / 64 * 16 + token % 16, position, 0, 0}};
  const r123::Philox4x32::key_type key{
      {static_cast<std::uint32_t>(seed), static_cast<std::uint32_t>(seed >> 32)}};
  const double u = std::ldexp(r123::Philox4x32()(counter, key)[token / 16 % 4] + 0.5, -32);
  return -std::log(-std::log1p(-u));
}

}  // namespace

const std::vector<double>& ValuesOf(DType dtype) {
  static const std::map<DType, std::vector<double>> kValues{
      {DType::kFloat16, Enumerate(10, 15, 0x7C00)},
      {DType::kBFloat16, Enumerate(7, 127, 0x7F80)},
      {DType::kFloat8E4M3, Enumerate(3, 7, 0x7F)},
      {DType::kFloat8E5M2, Enumerate(2, 15, 0x7C)}};
  return kValues.at(dtype);
}

double Nearest(DType dtype, double x) {
  if (dtype == DType::kFloat32) return x;
  const std::vector<double>& values = ValuesOf(dtype);
  const auto above = std::lower_bound(values.begin() + 1, values.end() - 1, std::abs(x));
  const double middle = (above[-1] + above[0]) / 2;
  const bool up = std::abs(x) == middle ? (above - values.begin()) % 2 == 0 : std::abs(x) > middle;
  return std::copysign(up ? above[0] : above[-1], x);
}

std::vector<double> ReferenceAttention(const AttentionProblem& problem) {
  const auto stored = [&](const std::vector<float>& values) {
    std::vector<double> result(values.begin(), values.end());
    for (double& x : result) x = Nearest(problem.dtype, x);
    return result;
  };
  const std::vector<double> keys = stored(problem.k);
  const std::vector<double> values = stored(problem.v);
  const int dim = problem.head_dim;

  std::vector<double> out(problem.q.size());
  const auto attend = [&](int row, int head, int first, int last) {
    const int query = (row * problem.heads + head) * dim;
    const auto place = [&](int key) {
      return (key * problem.kv_heads + head / (problem.heads / problem.kv_heads)) * dim;
    };
    std::vector<double> scores;
    for (int key = first; key <= last; ++key) {
      const double* k = &keys[place(key)];
      scores.push_back(std::inner_product(k, k + dim, &problem.q[query], 0.0) / std::sqrt(dim));
    }
    if (problem.has_sinks) scores.push_back(problem.sinks[head]);
    scores = LogSoftmax(scores);
    for (int key = first; key <= last; ++key) {
      const double weight = std::exp(scores[key - first]);
      for (int i = 0; i < dim; ++i) out[query + i] += weight * values[place(key) + i];
    }
  };
  int start = 0;
  for (const int length : problem.lengths) {
    for (int row = start + problem.context; row < start + length; ++row) {
      for (int head = 0; head < problem.heads; ++head) {
        attend(row, head, std::max(start, row + 1 - problem.window.value_or(length)),
               problem.causal ? row : start + length - 1);
      }
    }
    start += length;
  }
  return out;
}

std::vector<int> BestFirst(const std::vector<double>& values) {
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) { return std::pair(-values[i], i); });
  return order;
}

std::vector<double> LogSoftmax(std::vector<double> logits) {
  const double max = std::ranges::max(logits);
  double sum = 0;
  for (const double z : logits) sum += std::exp(z - max);
  for (double& z : logits) z = z - max - std::log(sum);
  return logits;
}

std::vector<double> ProcessedLogits(std::span<const float> logits, const SampleSpec& spec) {
  // Options round to float32, which decides what ties.
  std::vector<float> row(logits.begin(), logits.end());
  if (!spec.allowed.empty()) std::ranges::fill(row, -HUGE_VALF);
  for (const TokenId token : spec.allowed) row[ToIndex(token)] = logits[ToIndex(token)];
  for (const TokenId token : spec.banned) row[ToIndex(token)] = -HUGE_VALF;
  for (const auto& [token, value] : spec.bias) row[ToIndex(token)] += value;
  for (const TokenId token : spec.repeated) {
    float& z = row[ToIndex(token)];
    z = z > 0 ? z / spec.repetition_penalty : z * spec.repetition_penalty;
  }
  for (const auto& [token, value] : spec.penalties) row[ToIndex(token)] -= value;

  std::vector<double> z(row.begin(), row.end());
  if (spec.temperature == 0) return z;
  for (double& value : z) value /= spec.temperature;
  const std::vector<int> order = BestFirst(z);
  const double best = z[order[0]];
  for (double& value : z) {
    if (std::exp(value - best) < spec.min_p) value = -HUGE_VAL;
  }
  if (spec.top_k > 0 && spec.top_k < Count(z)) {
    const double kth = z[order[spec.top_k - 1]];
    for (double& value : z) value = value < kth ? -HUGE_VAL : value;
  }
  if (spec.top_p < 1) {
    const std::vector<double> logprobs = LogSoftmax(z);
    double running = 0;
    for (int i = Count(z) - 1; i > 0; --i) {
      running += std::exp(logprobs[order[i]]);
      if (running <= 1.0 - spec.top_p) z[order[i]] = -HUGE_VAL;
    }
  }
  return z;
}

Sample ReferenceSample(std::span<const float> logits, const SampleSpec& spec) {
  using enum LogprobsMode;
  const std::vector<double> raw(logits.begin(), logits.end());
  const std::vector<double> processed = spec.given ? raw : ProcessedLogits(logits, spec);
  if (std::ranges::max(processed) == -HUGE_VAL) return {.status = SampleStatus::kAllMasked};

  std::vector<double> noisy = processed;
  for (int token = 0; token < Count(noisy) && spec.temperature > 0; ++token) {
    noisy[token] += Noise(spec.seed, spec.position, token);
  }
  Sample sample{.token = spec.given.value_or(TokenId{BestFirst(noisy)[0]})};
  if (!spec.top_logprobs && !spec.given) return sample;

  const LogprobsMode mode = spec.logprobs_mode;
  const std::vector<double>& z = mode == kRawLogprobs || mode == kRawLogits ? raw : processed;
  const std::vector<double> shown =
      mode == kRawLogits || mode == kProcessedLogits ? z : LogSoftmax(z);
  const int chosen = ToIndex(sample.token);
  TokenScores& scores = sample.scores.emplace();
  scores.logprob = static_cast<float>(shown[chosen]);
  scores.rank =
      1 + static_cast<int>(std::ranges::count_if(z, [&](double x) { return x > z[chosen]; }));
  for (const int token : BestFirst(z)) {
    if (Count(scores.top) == spec.top_logprobs.value_or(0)) break;
    scores.top.push_back({TokenId{token}, static_cast<float>(shown[token])});
  }
  for (const TokenId token : spec.scored_tokens) {
    scores.top.push_back({token, static_cast<float>(shown[ToIndex(token)])});
  }
  return sample;
}

double ChiSquaredScore(std::span<const int> counts, std::span<const double> logprobs) {
  const int draws = std::reduce(counts.begin(), counts.end());
  double statistic = 0;
  int freedom = -1;
  for (int i = 0; i < Count(counts); ++i) {
    const double expected = draws * std::exp(logprobs[i]);
    if (expected == 0 && counts[i] == 0) continue;
    statistic += (counts[i] - expected) * (counts[i] - expected) / expected;
    ++freedom;
  }
  const double variance = 2.0 / (9 * freedom);
  return (std::cbrt(statistic / freedom) - (1 - variance)) / std::sqrt(variance);
}

}  // namespace lockstep::test
