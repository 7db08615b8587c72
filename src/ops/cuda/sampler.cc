#include "ops/cuda/sampler.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/check.h"
#include "base/float_mode.h"
#include "ops/cuda/kernels/sampling.h"
#include "ops/math.h"

namespace lockstep::cuda {
namespace {

constexpr int kTokensPerThread = 16;  // In a row too short for the largest block.

bool ReportsLogits(LogprobsMode mode) {
  return mode == LogprobsMode::kRawLogits || mode == LogprobsMode::kProcessedLogits;
}

// Whether the scores are of a row that choosing the token would change.
bool NeedsCopy(const SampleSpec& spec) {
  if (spec.given || !spec.top_logprobs) return false;
  if (spec.logprobs_mode == LogprobsMode::kProcessedLogprobs) return false;
  return spec.logprobs_mode != LogprobsMode::kProcessedLogits || spec.temperature != 0;
}

int IndexIn(int cols, TokenId token) {
  CHECK(ToIndex(token) >= 0 && ToIndex(token) < cols, "token {} in a row of {}", ToIndex(token),
        cols);
  return ToIndex(token);
}

// Fills in all but the pointers to what the kernel writes.
RowSpec Describe(Launcher& launcher, const SampleSpec& spec, int cols) {
  const auto stage = [&]<typename T>(const std::vector<T>& list) {
    for (const T& entry : list) {
      if constexpr (std::is_same_v<T, TokenId>) IndexIn(cols, entry);
      if constexpr (std::is_same_v<T, TokenValue>) IndexIn(cols, entry.token);
    }
    return DeviceList<T>{launcher.Stage(list), Count(list)};
  };
  TokenMask allowed(spec.allowed.empty() ? 0 : CeilDiv(cols, 32));
  for (const TokenId token : spec.allowed) {
    allowed[IndexIn(cols, token) / 32] |= 1U << ToIndex(token) % 32;
  }
  return {
      .has_grammar = spec.grammar_mask != nullptr,
      .grammar_mask = spec.grammar_mask ? stage(*spec.grammar_mask) : DeviceList<std::uint32_t>{},
      .allowed = stage(allowed),
      .banned = stage(spec.banned),
      .bias = stage(spec.bias),
      .repeated = stage(spec.repeated),
      .penalties = stage(spec.penalties),
      .repetition_penalty = spec.repetition_penalty,
      .temperature = spec.temperature,
      .floor = spec.min_p > 0 ? static_cast<float>(math::Log(spec.min_p)) : -math::kInfinity,
      .top_k = spec.top_k,
      .top_p = spec.top_p,
      .seed = spec.seed,
      .position = spec.position,
      .given = spec.given ? IndexIn(cols, *spec.given) : -1,
      .scored = spec.given || spec.top_logprobs,
      .mode = spec.logprobs_mode,
      .top_count = std::clamp(spec.top_logprobs.value_or(0), 0, cols)};
}

TokenScores ReadScores(const RowSpec& spec, const RowResult& result, const std::byte* top) {
  TokenScores scores{result.value, result.rank, std::vector<TokenValue>(spec.top_count)};
  std::copy_n(top, spec.top_count * sizeof(TokenValue),
              reinterpret_cast<std::byte*>(scores.top.data()));
  std::ranges::sort(scores.top, std::less(),
                    [](const TokenValue& entry) { return std::pair(-entry.value, entry.token); });
  if (ReportsLogits(spec.mode)) return scores;
  const auto normalize = [&](float& z) {
    z = static_cast<float>((z - result.max) - result.log_sum);
  };
  normalize(scores.logprob);
  for (TokenValue& entry : scores.top) normalize(entry.value);
  return scores;
}

}  // namespace

void SampleRows(const Context& context, Matrix logits, std::span<const SampleSpec> specs,
                std::span<Sample> out) {
  CHECK(Count(specs) == logits.rows && Count(out) == logits.rows,
        "{} specs and {} results for {} rows", specs.size(), out.size(), logits.rows);
  CHECK(logits.cols > 0 && logits.cols <= 1 << kTokenBits, "a row of {} logits", logits.cols);
  if (logits.rows == 0) return;
  const StandardFloatMode float_mode;
  Launcher& launcher = context.launcher;

  // One copy brings back every row's result, and then their lists of the best tokens.
  std::vector<RowSpec> rows;
  std::vector<std::size_t> tops;
  std::size_t bytes = specs.size() * sizeof(RowResult);
  for (const SampleSpec& spec : specs) {
    tops.push_back(bytes);
    bytes +=
        rows.emplace_back(Describe(launcher, spec, logits.cols)).top_count * sizeof(TokenValue);
  }
  std::byte* results = nullptr;
  context.workspace.Divide([&](Workspace& space) {
    results = space.Take<std::byte>(static_cast<std::int64_t>(bytes));
    for (int row = 0; row < logits.rows; ++row) {
      if (NeedsCopy(specs[row])) rows[row].reported = space.Take<float>(logits.cols);
    }
  });
  for (int row = 0; row < logits.rows; ++row) {
    rows[row].top = reinterpret_cast<TokenValue*>(results + tops[row]);
  }

  const int warps =
      std::min(CeilDiv(logits.cols, kTokensPerThread * kWarp), kMaxSampleThreads / kWarp);
  launcher.Add(kSample, {{Padded(logits.rows)}, {warps * kWarp}},
               SampleArgs{ViewOf(logits), logits.rows, logits.cols, launcher.Stage(rows),
                          reinterpret_cast<RowResult*>(results)});
  std::vector<std::byte> copied(bytes);
  launcher.Download(results, copied);

  for (int row = 0; row < logits.rows; ++row) {
    RowResult result;
    std::memcpy(&result, &copied[row * sizeof result], sizeof result);
    out[row] = {.status = result.status, .token = TokenId{result.token}};
    if (result.status != SampleStatus::kOk || !rows[row].scored) continue;
    out[row].scores = ReadScores(rows[row], result, copied.data() + tops[row]);
  }
}

}  // namespace lockstep::cuda
