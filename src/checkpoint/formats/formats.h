#pragma once

#include <optional>
#include <string>

#include "checkpoint/quantization_config.h"
#include "checkpoint/stored_matrix.h"
#include "checkpoint/tensor_source.h"
#include "checkpoint/tensor_table.h"

// The layouts of docs/formats.md. Each function claims and checks a matrix's tensors, or throws a
// ConfigError that names the one at fault. Reading the result converts it to an Encoding.
namespace lockstep {

// Where a matrix of [outputs, inputs] is to be found.
struct Module {
  TensorTable& table;
  const QuantizationConfig& quantization;
  std::string name;
  int outputs = 0;
  int inputs = 0;

  bool Has(const char* tensor) const { return table.Find(name + "." + tensor).has_value(); }
  Tensor Claim(const char* tensor) const { return table.Claim(name + "." + tensor); }
};

// Whether the table has the tensor that holds the module's weights in one of the formats.
bool HasAnyFormat(const TensorTable& table, const std::string& module);

// In the format that the names, types and shapes of the module's tensors show.
StoredMatrix ClaimAnyFormat(const Module& module);

// From a module of its own, or from its slice of the layer's fused tensors.
StoredExpert ClaimAnyExpert(TensorTable& table, const QuantizationConfig& quantization,
                            const std::string& experts, const ExpertsSpec& spec, int index);

StoredMatrix ClaimGptq(const Module& module);
StoredMatrix ClaimAwq(const Module& module);
StoredMatrix ClaimFp8(const Module& module);
StoredMatrix ClaimInt8(const Module& module);
StoredMatrix ClaimPackedIntegers(const Module& module);
StoredMatrix ClaimPackedFp4(const Module& module);
StoredMatrix ClaimModelOptNvfp4(const Module& module);

// One of the matrices that are stacked in the tensors NAME_blocks and NAME_scales.
StoredMatrix ClaimMxfp4Slice(const Module& module, int slices, int index);

// `weight` holds [outputs, inputs] floating-point numbers, or their transpose.
StoredMatrix FloatMatrix(const Tensor& weight, int outputs, int inputs);
StoredMatrix TransposedFloatMatrix(const Tensor& weight, int outputs, int inputs);

// As TensorSource::ReadCacheScales.
std::optional<CacheScales> FindCacheScales(const TensorTable& table,
                                           const QuantizationConfig& quantization,
                                           const std::string& attention, int kv_heads);

}  // namespace lockstep
