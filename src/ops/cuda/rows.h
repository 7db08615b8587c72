#pragma once

#include <span>

#include "ops/cuda/kernels/rows.h"
#include "ops/cuda/launcher.h"
#include "ops/ops.h"

// The launches of kernels/rows.h. They keep the contracts of their namesakes in Ops.
namespace lockstep::cuda {

// out[to_rows[r]] = x[from_rows[r]] for each r, where an empty list stands for r itself.
void CopyRows(Launcher& launcher, Matrix x, std::span<const int> from_rows, Matrix out,
              std::span<const int> to_rows);
void ScatterColumns(Launcher& launcher, Matrix x, std::span<const int> columns, Matrix out);
// Makes several copies of whole matrices, in one launch, whose grid suits `most_rows`.
void CopyAll(Launcher& launcher, std::span<const CopyArgs> copies, int most_rows);

// Launches one of the kernels that take two matrices. `out` may be either.
void MapPairs(Launcher& launcher, const Kernel<PairArgs>& kernel, Matrix first, Matrix second,
              Matrix out);
void Multiply(Launcher& launcher, Matrix factors, Matrix x, Matrix out);
void Map(Launcher& launcher, const Elementwise& function, Matrix x);
void Glu(Launcher& launcher, const Activation& activation, Matrix gate, Matrix up, Matrix out);

void LayerNorm(Launcher& launcher, Matrix x, const Vector& gain, const Vector& bias, float epsilon,
               Matrix out);
void RmsNorm(Launcher& launcher, Matrix x, int group_size, const Vector& gain, float epsilon,
             Matrix out);
void Convolve(Launcher& launcher, Matrix x, std::span<const int> offsets, const Vector& base,
              Matrix deltas, Matrix out);
void MixStreams(Launcher& launcher, Matrix gates, Matrix x, Matrix out);
void AddToStreams(Launcher& launcher, Matrix y, Matrix weights, Matrix x);
void MatchStreams(Launcher& launcher, Matrix a, Matrix b, Matrix out);
void RopeAngles(Launcher& launcher, const RopeSpec& rope, std::span<const int> positions,
                Matrix angles);
void Rotate(Launcher& launcher, Matrix angles, int head_dim, Matrix x);

}  // namespace lockstep::cuda
