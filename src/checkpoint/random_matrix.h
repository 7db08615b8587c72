#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "checkpoint/stored_matrix.h"

// Random numbers that depend on a name and a shape alone.
namespace lockstep {

// Its weights have a deviation near 1 / sqrt(inputs), in any encoding.
StoredMatrix RandomMatrix(const std::string& name, const HostMatrix& outline);

// Uniform within `radius` of `centre`, and exact in `dtype`.
std::vector<float> RandomFloats(const std::string& name, DType dtype, std::size_t count,
                                float centre, float radius);

}  // namespace lockstep
