#include "draft/neural/output_matrix.h"

#include <algorithm>
#include <memory>
#include <utility>

namespace lockstep {
namespace {

constexpr int kFirstBand = 8192;
constexpr int kLastBand = 2048;  // It holds the special tokens of vocabularies that end with them.

// So many of a request's latest tokens tell which it uses, beside what Zipf's law would expect of
// `kExpectedTokens` more. In English, about kRareTokens / n of all tokens have an id above n.
constexpr int kTellingTokens = 512;
constexpr double kExpectedTokens = 64;
constexpr double kRareTokens = 2000;

// Two bands for each doubling of the id, since a GPU needs a graph for each number of bands.
std::vector<int> BandEdges(int tokens) {
  std::vector<int> edges{0};
  const int last = (tokens - kLastBand) / kLastBand * kLastBand;
  for (int edge = kFirstBand; edge < last; edge *= 2) {
    edges.push_back(edge);
    if (edge + edge / 2 < last) edges.push_back(edge + edge / 2);
  }
  if (Count(edges) > 1) edges.push_back(last);
  edges.push_back(tokens);
  return edges;
}

}  // namespace

OutputMatrix::OutputMatrix(TokenMatrix whole) : edges_{0, whole->outputs()} {
  bands_.push_back(std::move(whole));
}

OutputMatrix OutputMatrix::LoadInBands(WeightLoader& frequent, WeightLoader& rare,
                                       const std::string& module, int tokens, int hidden) {
  OutputMatrix matrix;
  matrix.edges_ = BandEdges(tokens);
  for (int band = 0; band + 1 < Count(matrix.edges_); ++band) {
    WeightLoader& loader = band == 0 && Count(matrix.edges_) > 2 ? frequent : rare;
    const int first = matrix.edges_[band];
    Split split = SplitOutputs(loader.shard(), matrix.edges_[band + 1] - first);
    const IndexRange rows{first + split.local().first, split.local().count};
    matrix.bands_.push_back(std::make_shared<SplitLinear>(
        SplitLinear{LoadLinear(loader, module, tokens, hidden, false, WeightRole::kLayer, {rows}),
                    std::move(split)}));
  }
  return matrix;
}

int OutputMatrix::ReachFor(std::span<const TokenId> text, double least_share) const {
  const int last = Count(bands_) - 1;
  if (last == 0) return outputs();
  text = text.last(std::min(Count(text), kTellingTokens));
  std::vector<int> counts(edges_.size());
  for (const TokenId token : text) {
    if (ToIndex(token) < kFirstBand) continue;
    ++counts[std::ranges::upper_bound(edges_, ToIndex(token)) - edges_.begin() - 1];
  }

  int reach = edges_[1];
  double gain = 0;  // Of the bands from `reach` on.
  for (int band = 1; band < last; ++band) {
    const int begin = edges_[band];
    const int end = edges_[band + 1];
    const double expected = kExpectedTokens * (kRareTokens / begin - kRareTokens / end);
    const double share = (counts[band] + expected) / (Count(text) + kExpectedTokens);
    gain += share - least_share * (end - begin);
    if (gain <= 0) continue;
    reach = end;
    gain = 0;
  }
  return reach;
}

IndexRange OutputMatrix::Project(Ops& ops, Matrix x, int reach, Matrix out) const {
  const int last = Count(bands_) - 1;
  std::vector<Projection> projections;
  std::vector<SplitMatrix> parts;
  int written = 0;
  for (int band = 0; band <= last; ++band) {
    if (band < last && edges_[band] >= reach) continue;
    if (band < last) written = edges_[band + 1];
    const SplitLinear& weights = *bands_[band];
    const Matrix logits = out.Cols(edges_[band], weights.outputs());
    projections.push_back(weights.local.Into(weights.split.LocalColumns(logits)));
    parts.push_back({logits, weights.split.bounds()});
  }
  ops.Linear(x, projections);
  const Shard& shard = bands_.front()->split.shard();
  if (shard.size > 1) shard.communicator->AllGather(parts);
  return {written, edges_[last] - written};
}

}  // namespace lockstep
