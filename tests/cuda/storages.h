#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "ops/self_check/cases.h"

namespace lockstep::test {

// Every format, every type of scale, and every kind of group.
inline std::vector<std::pair<std::string, self_check::Storage>> AllStorages() {
  using enum CodeType;
  const auto encoded = [](const Encoding& encoding) {
    return self_check::Storage{.encoding = encoding};
  };
  return {
      {"float32", {DType::kFloat32}},
      {"float16", {DType::kFloat16}},
      {"bfloat16", {DType::kBFloat16}},
      {"int8", {DType::kBFloat16, Quantization::kInt8}},
      {"int4", {DType::kFloat16, Quantization::kInt4}},
      {"fp8", {DType::kFloat32, Quantization::kFp8}},
      {"fp8_blocks", encoded({kE4M3, ScaleType::kFloat32, 32, 16})},
      {"fp8_tensor", encoded({kE4M3, ScaleType::kBFloat16, 1 << 20, 1 << 20})},
      {"int8_rows", encoded({kInt8, ScaleType::kFloat32, 1 << 20})},
      {"int8_zero_points", encoded({kInt8, ScaleType::kFloat16, 64, 1, true, true})},
      {"int8_by_16", encoded({kInt8, ScaleType::kBFloat16, 16, 1, true})},
      {"int4_ordered", encoded({kInt4, ScaleType::kFloat16, 128, 1, true, true})},
      {"int4_by_16", encoded({kInt4, ScaleType::kBFloat16, 16})},
      {"mxfp4", encoded({kE2M1, ScaleType::kE8M0, 32})},
      {"nvfp4", encoded({.code_type = kE2M1,
                         .scale_type = ScaleType::kE4M3,
                         .group_inputs = 16,
                         .global_scale = 0.37F})},
  };
}

inline self_check::Storage StorageNamed(const std::string& name) {
  const auto all = AllStorages();
  return std::map(all.begin(), all.end()).at(name);
}

}  // namespace lockstep::test
