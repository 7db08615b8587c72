#include "draft/neural/shortlist.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "draft/neural/transition_head.h"
#include "ops/math.h"

namespace lockstep {
namespace {

constexpr int kLongestShortlist = 1024;

// Returns the `count` largest logits of each row in turn. A row that is not finite gets NaNs, for
// which the sampler will end its draft.
std::vector<TokenValue> LargestLogits(Ops& ops, Matrix logits, int count) {
  const SampleSpec listing{
      .given = TokenId{0}, .top_logprobs = count, .logprobs_mode = LogprobsMode::kRawLogits};
  std::vector<Sample> listed(logits.rows);
  ops.SampleRows(logits, std::vector(logits.rows, listing), listed);

  std::vector<TokenValue> largest;
  for (const Sample& row : listed) {
    for (int i = 0; i < count; ++i) {
      largest.push_back(row.status == SampleStatus::kOk
                            ? row.scores.value().top.at(i)
                            : TokenValue{TokenId{i}, std::numeric_limits<float>::quiet_NaN()});
    }
  }
  return largest;
}

// Views the floats from the first of `x` to its last as one column.
Matrix Flattened(Matrix x) {
  return {x.data, static_cast<int>((x.rows - 1) * x.stride) + x.cols, 1, 1};
}

}  // namespace

int Shortlist::ReadCount(const Config& config, std::string_view key, int outputs) {
  return config.Int(key, 1, std::min(outputs, kLongestShortlist));
}

Shortlist::Shortlist(WeightLoader& loader, TokenMatrix codebook, int outputs,
                     const Options& options)
    : codebook_(std::move(codebook)),
      options_(options),
      absent_(loader.MakeVector(std::vector(outputs, kAbsentLogit))) {}

std::int64_t Shortlist::ScratchWidth() const {
  return Scratch::Width(options_.count) + 2 * Scratch::Width(codebook_->inputs()) * options_.count;
}

void Shortlist::Rescore(Ops& ops, std::span<const float> queries, Scratch scratch,
                        Matrix logits) const {
  const int rank = codebook_->inputs();
  const std::vector<TokenValue> candidates = LargestLogits(
      ops, logits.Cols(0, std::min(logits.cols, codebook_->outputs())), options_.count);

  std::vector<TokenId> tokens(candidates.size());
  std::ranges::transform(candidates, tokens.begin(), &TokenValue::token);
  const Matrix embedded = scratch.Take(Count(tokens), rank);
  Embed(ops, *codebook_, tokens, scratch, embedded);
  std::vector<float> codes(tokens.size() * rank);
  ops.Download(embedded, codes);

  std::vector<float> scores;
  std::vector<int> places;
  for (int i = 0; i < Count(candidates); ++i) {
    const int row = i / options_.count;
    const std::span query = queries.subspan(std::ptrdiff_t{row} * rank, rank);
    scores.push_back(std::inner_product(query.begin(), query.end(),
                                        codes.begin() + std::ptrdiff_t{i} * rank,
                                        Cap(options_.multiplier * candidates[i].value)));
    places.push_back(static_cast<int>(row * logits.stride) + ToIndex(tokens[i]));
  }
  const Matrix uploaded = scratch.Take(1, Count(scores));
  ops.Upload(scores, uploaded);
  ops.Copy({.data = absent_.data.get(), .rows = logits.rows, .cols = absent_.size}, logits);
  ops.ScatterRows(Flattened(uploaded), places, Flattened(logits));
}

// All ranks must draft alike, so this avoids the tanh of their hosts' libraries.
float Shortlist::Cap(float logit) const {
  const float cap = options_.cap;
  return cap == 0 ? logit : cap * (2 * math::Sigmoid(2 * logit / cap) - 1);
}

}  // namespace lockstep
