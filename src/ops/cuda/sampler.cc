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

// Fills in all but the pointers to what the kernels write.
RowSpec Describe(Launcher& launcher, const SampleSpec& spec, int cols) {
  const auto stage = [&]<typename T>(const std::vector<T>& list) {
    for (const T& entry : list) {
      if constexpr (std::is_same_v<T, TokenId>) IndexIn(cols, entry);
      if constexpr (std::is_same_v<T, TokenValue>) IndexIn(cols, entry.token);
    }
    return DeviceList<T>{launcher.Stage(list), Count(list)};
  };
  RowSpec row{.given = spec.given ? IndexIn(cols, *spec.given) : -1,
              .scored = spec.given || spec.top_logprobs,
              .mode = spec.logprobs_mode,
              .top_count = std::clamp(spec.top_logprobs.value_or(0), 0, cols),
              .scored_tokens = stage(spec.scored_tokens)};
  if (spec.given) return row;

  TokenMask allowed(spec.allowed.empty() ? 0 : CeilDiv(cols, 32));
  for (const TokenId token : spec.allowed) {
    allowed[IndexIn(cols, token) / 32] |= 1U << ToIndex(token) % 32;
  }
  row.has_grammar = spec.grammar_mask != nullptr;
  if (row.has_grammar) row.grammar_mask = stage(*spec.grammar_mask);
  row.allowed = stage(allowed);
  row.banned = stage(spec.banned);
  row.bias = stage(spec.bias);
  row.repeated = stage(spec.repeated);
  row.penalties = stage(spec.penalties);
  row.repetition_penalty = spec.repetition_penalty;
  row.temperature = spec.temperature;
  row.floor = spec.min_p > 0 ? static_cast<float>(math::Log(spec.min_p)) : -math::kInfinity;
  row.top_k = spec.top_k < cols ? spec.top_k : 0;
  row.top_p = spec.top_p;
  row.seed = spec.seed;
  row.position = spec.position;
  return row;
}

int ListedScores(const RowSpec& spec) { return spec.top_count + spec.scored_tokens.size; }

TokenScores ReadScores(const RowSpec& spec, const RowResult& result, const std::byte* top) {
  TokenScores scores{result.value, result.rank, std::vector<TokenValue>(ListedScores(spec))};
  std::copy_n(top, scores.top.size() * sizeof(TokenValue),
              reinterpret_cast<std::byte*>(scores.top.data()));
  std::ranges::sort(std::span(scores.top).first(spec.top_count), std::less(),
                    [](const TokenValue& entry) { return std::pair(-entry.value, entry.token); });
  if (spec.reports_logits()) return scores;
  const auto normalize = [&](float& z) {
    z = static_cast<float>((z - result.max) - result.log_sum);
  };
  normalize(scores.logprob);
  for (TokenValue& entry : scores.top) normalize(entry.value);
  return scores;
}

void LaunchSampling(Launcher& launcher, const SampleArgs& args) {
  const int threads =
      std::min(CeilDiv(args.cols, kTokensPerThread * kWarp) * kWarp, kMaxSampleThreads);
  const Grid slices{{Padded(args.rows), args.slices}, {threads}};
  const Grid rows{{Padded(args.rows)}, {threads}};
  launcher.Add(kAdjustSlices, slices, args);
  launcher.Add(kWeighSlices, slices, args);
  launcher.Add(kDrawSlices, slices, args);
  launcher.Add(kChooseToken, rows, args);
  launcher.Add(kScoreSlices, slices, args);
  launcher.Add(kMergeScores, rows, args);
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
        ListedScores(rows.emplace_back(Describe(launcher, spec, logits.cols))) * sizeof(TokenValue);
  }
  SampleArgs args{ViewOf(logits), logits.rows, logits.cols, CeilDiv(logits.cols, kSliceTokens)};
  std::byte* results = nullptr;
  context.workspace.Divide([&](Workspace& space) {
    results = space.Take<std::byte>(static_cast<std::int64_t>(bytes));
    args.slice_results = space.Take<SliceResult>(std::int64_t{args.rows} * args.slices);
    args.progress = space.Take<RowProgress>(args.rows);
    for (int i = 0; i < logits.rows; ++i) {
      RowSpec& row = rows[i];
      if (NeedsCopy(specs[i])) row.reported = space.Take<float>(logits.cols);
      if (row.selects()) row.bands = space.Take<Key>(kDigits);
      if (row.selects() || row.top_count > 0) row.listed = space.Take<int>(logits.cols);
    }
  });
  for (int row = 0; row < logits.rows; ++row) {
    rows[row].top = reinterpret_cast<TokenValue*>(results + tops[row]);
  }
  args.specs = launcher.Stage(rows);
  args.results = reinterpret_cast<RowResult*>(results);
  LaunchSampling(launcher, args);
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
