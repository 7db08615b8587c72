#pragma once

#include <span>

#include "ops/weight.h"

namespace lockstep {

// Writes the weights that one row stands for, in any format, to the `matrix.inputs` floats of
// `out`.
void DecodeRow(const HostMatrix& matrix, int row, std::span<float> out);

}  // namespace lockstep
