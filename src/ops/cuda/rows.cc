#include "ops/cuda/rows.h"

#include <algorithm>

#include "ops/shapes.h"

namespace lockstep::cuda {
namespace {

Grid ElementGrid(const Launcher& launcher, int rows, int cols) {
  const int most = 16 * launcher.gpu().multiprocessors();
  const int width = std::min(Padded(cols), kRowThreads);
  const int height = std::min(Padded(rows), kRowThreads / width);
  const int across = std::clamp(CeilDiv(cols, width), 1, most);
  return {{across, std::min(Padded(rows) / height, most / across)}, {width, height}};
}

PairArgs PairsOf(Matrix first, Matrix second, Matrix out) {
  CheckShape(first, out.rows, out.cols);
  CheckShape(second, out.rows, out.cols);
  return {ViewOf(first), ViewOf(second), TypedViewOf(out), out.rows, out.cols};
}

}  // namespace

void CopyRows(Launcher& launcher, Matrix x, std::span<const int> from_rows, Matrix out,
              std::span<const int> to_rows) {
  const int rows = to_rows.empty() ? out.rows : x.rows;
  for (const int row : from_rows) CHECK(row >= 0 && row < x.rows, "row {} of {}", row, x.rows);
  for (const int row : to_rows) CHECK(row >= 0 && row < out.rows, "row {} of {}", row, out.rows);
  if (rows == 0) return;
  launcher.Add(kCopyRows, ElementGrid(launcher, rows, x.cols),
               CopyArgs{TypedViewOf(x), TypedViewOf(out), rows, x.cols, launcher.Stage(from_rows),
                        launcher.Stage(to_rows)});
}

void ScatterColumns(Launcher& launcher, Matrix x, std::span<const int> columns, Matrix out) {
  CheckShape(x, out.rows, Count(columns));
  for (const int col : columns) CHECK(col >= 0 && col < out.cols, "column {} of {}", col, out.cols);
  launcher.Add(kCopyRows, ElementGrid(launcher, x.rows, x.cols),
               CopyArgs{.x = TypedViewOf(x),
                        .out = TypedViewOf(out),
                        .rows = x.rows,
                        .cols = x.cols,
                        .to_cols = launcher.Stage(columns)});
}

void CopyAll(Launcher& launcher, std::span<const CopyArgs> copies, int most_rows) {
  if (copies.empty()) return;
  Grid grid = ElementGrid(launcher, most_rows, std::ranges::max(copies, {}, &CopyArgs::cols).cols);
  grid.blocks.z = Count(copies);
  launcher.Add(kCopyRows, grid, copies);
}

void MapPairs(Launcher& launcher, const Kernel<PairArgs>& kernel, Matrix first, Matrix second,
              Matrix out) {
  launcher.Add(kernel, ElementGrid(launcher, out.rows, out.cols), PairsOf(first, second, out));
}

void Multiply(Launcher& launcher, Matrix factors, Matrix x, Matrix out) {
  CheckFactors(factors, x, out);
  launcher.Add(kMultiply, ElementGrid(launcher, x.rows, x.cols),
               MultiplyArgs{{ViewOf(factors), ViewOf(x), TypedViewOf(out), x.rows, x.cols},
                            x.cols / factors.cols});
}

void Map(Launcher& launcher, const Elementwise& function, Matrix x) {
  launcher.Add(kMap, ElementGrid(launcher, x.rows, x.cols),
               MapArgs{ViewOf(x), x.rows, x.cols, function});
}

void Glu(Launcher& launcher, const Activation& activation, Matrix gate, Matrix up, Matrix out) {
  launcher.Add(kGlu, ElementGrid(launcher, out.rows, out.cols),
               GluArgs{PairsOf(gate, up, out), activation});
}

void LayerNorm(Launcher& launcher, Matrix x, const Vector& gain, const Vector& bias, float epsilon,
               Matrix out) {
  CheckLayerNorm(x, gain, bias, out);
  launcher.Add(kLayerNorm, {{Padded(x.rows)}, {kWarp}},
               LayerNormArgs{ViewOf(x), ViewOf(out), x.rows, x.cols, gain.data.get(),
                             bias.data.get(), epsilon});
}

void RmsNorm(Launcher& launcher, Matrix x, int group_size, const Vector& gain, float epsilon,
             Matrix out) {
  CheckNorm(x, group_size, gain, out);
  const int runs = x.cols / group_size;
  const int width = std::clamp(Padded(group_size / 8), 16, kRowThreads);
  const int wanted = Padded(x.rows) * runs;
  const int height = std::min(RoundUp(std::max(wanted, 1), 2), kRowThreads / width);
  launcher.Add(kRmsNorm, {{std::max(CeilDiv(wanted, height), 1)}, {width, height}},
               NormArgs{ViewOf(x), TypedViewOf(out), x.rows, runs, group_size, gain.data.get(),
                        gain.size, epsilon});
}

void Convolve(Launcher& launcher, Matrix x, std::span<const int> offsets, const Vector& base,
              Matrix deltas, Matrix out) {
  CheckConvolution(x, offsets, base, deltas, out);
  const int taps = base.size / x.cols;
  launcher.Add(kConvolve, ElementGrid(launcher, x.rows, x.cols),
               ConvolveArgs{ViewOf(x), ViewOf(deltas), ViewOf(out), x.rows, x.cols, taps,
                            deltas.cols / taps, launcher.Stage(offsets), base.data.get()});
}

void MixStreams(Launcher& launcher, Matrix gates, Matrix x, Matrix out) {
  const int streams = x.cols / out.cols;
  CheckShape(x, out.rows, streams * out.cols);
  CheckShape(gates, x.rows, x.cols);
  launcher.Add(kMixStreams, ElementGrid(launcher, out.rows, out.cols),
               StreamArgs{ViewOf(gates), ViewOf(x), TypedViewOf(out), x.rows, streams, out.cols});
}

void AddToStreams(Launcher& launcher, Matrix y, Matrix weights, Matrix x) {
  CheckShape(x, y.rows, weights.cols * y.cols);
  CheckShape(weights, y.rows, weights.cols);
  launcher.Add(
      kAddToStreams, ElementGrid(launcher, y.rows, y.cols),
      StreamArgs{ViewOf(y), ViewOf(weights), TypedViewOf(x), x.rows, weights.cols, y.cols});
}

void MatchStreams(Launcher& launcher, Matrix a, Matrix b, Matrix out) {
  const int width = a.cols / out.cols;
  CheckShape(a, out.rows, out.cols * width);
  CheckShape(b, a.rows, a.cols);
  launcher.Add(kMatchStreams, {{std::max(CeilDiv(Padded(a.rows) * out.cols, 2), 1)}, {kWarp}},
               StreamArgs{ViewOf(a), ViewOf(b), TypedViewOf(out), a.rows, out.cols, width});
}

void RopeAngles(Launcher& launcher, const RopeSpec& rope, std::span<const int> positions,
                Matrix angles) {
  const int pairs = Count(rope.frequencies);
  CheckShape(angles, Count(positions), 2 * pairs);
  launcher.Add(kRopeAngles, ElementGrid(launcher, angles.rows, pairs),
               AnglesArgs{ViewOf(angles), angles.rows, pairs, launcher.Stage(positions),
                          launcher.Stage(rope.frequencies), rope.magnitude, rope.growth});
}

void Rotate(Launcher& launcher, Matrix angles, int head_dim, Matrix x) {
  CheckRotation(angles, head_dim, x);
  const int pairs = angles.cols / 2;
  const int heads = x.cols / head_dim;
  launcher.Add(kRotate, ElementGrid(launcher, x.rows, heads * pairs),
               RotateArgs{ViewOf(angles), ViewOf(x), x.rows, pairs, heads, head_dim});
}

}  // namespace lockstep::cuda
