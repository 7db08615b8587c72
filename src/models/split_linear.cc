#include "models/split_linear.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

namespace lockstep {

SplitLinear LoadSplitLinear(WeightLoader& loader, const std::string& module, int outputs,
                            int inputs, bool has_bias, WeightRole role) {
  Split split = SplitOutputs(loader.shard(), outputs);
  return {LoadLinear(loader, module, outputs, inputs, has_bias, role, {split.local()}),
          std::move(split)};
}

TokenMatrix LoadTokenMatrix(WeightLoader& loader, const std::string& module, int tokens, int hidden,
                            WeightRole role) {
  return std::make_shared<SplitLinear>(
      LoadSplitLinear(loader, module, tokens, hidden, false, role));
}

void Project(Ops& ops, const SplitLinear& w, Matrix x, Matrix out) {
  ops.Linear(x, std::array{w.local.Into(w.split.LocalColumns(out))});
  w.split.Gather(out);
}

void AddProjection(Ops& ops, const SplitLinear& w, Matrix x, Matrix out) {
  ops.Linear(x, std::array{w.local.AddTo(w.split.LocalColumns(out))});
  w.split.Gather(out);
}

// The rows are sorted by the rank that holds their token, which then contributes all their columns.
// Every rank looks up every row, taking its first token for those of others, and every rank has a
// part even if it is empty. So a device gets the same operations whatever the tokens are.
void Embed(Ops& ops, const SplitLinear& table, std::span<const TokenId> tokens, Scratch scratch,
           Matrix out) {
  const Shard& shard = table.split.shard();
  if (shard.size == 1) return ops.Embed(*table.local.weight, tokens, out);

  // The bounds that give one rank all columns are a window of these.
  std::vector<int> steps(2 * shard.size, out.cols);
  std::fill_n(steps.begin(), shard.size, 0);

  const Matrix sorted = scratch.Take(out.rows, out.cols);
  const std::span<const int> bounds = table.split.bounds();
  std::vector<int> rows;
  std::vector<TokenId> local;
  std::vector<SplitMatrix> parts;
  for (int rank = 0; rank < shard.size; ++rank) {
    const int first = Count(rows);
    for (int row = 0; row < out.rows; ++row) {
      const int token = ToIndex(tokens[row]);
      if (token < bounds[rank] || token >= bounds[rank + 1]) continue;
      local.push_back(TokenId{rank == shard.rank ? token - bounds[rank] : 0});
      rows.push_back(row);
    }
    parts.push_back({.matrix = sorted.Rows(first, Count(rows) - first),
                     .bounds = std::span(steps).subspan(shard.size - 1 - rank, shard.size + 1),
                     .most_rows = out.rows});
  }
  ops.Embed(*table.local.weight, local, sorted);
  shard.communicator->AllGather(parts);
  ops.ScatterRows(sorted, rows, out);
}

}  // namespace lockstep
