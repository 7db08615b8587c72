#pragma once

#include <optional>
#include <string>

#include "checkpoint/formats/module.h"
#include "checkpoint/quantization_config.h"
#include "checkpoint/stored_matrix.h"
#include "checkpoint/tensor_source.h"
#include "checkpoint/tensor_table.h"

// The layouts of docs/formats.md. Each function claims and checks a matrix's tensors, or throws a
// ConfigError that names the one at fault. Reading the result converts it to an Encoding.
namespace lockstep {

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
StoredMatrix ClaimFloatMatrix(const Module& module);

// A matrix of floats that has been claimed already.
StoredMatrix FloatMatrixOf(const Tensor& weight, int outputs, int inputs);

// gpt-oss's `blocks` and `scales`.
StoredMatrix ClaimMxfp4Blocks(const Module& module);

// These are stored with their inputs first, as transformers holds gpt-oss's experts.
StoredMatrix ClaimTransposedFloats(const Module& module);
StoredMatrix ClaimTransposedFp8(const Module& module);
StoredMatrix ClaimTransposedFp8Blocks(const Module& module);  // Its scales are transposed too.
StoredMatrix ClaimTransposedNvfp4(const Module& module);

// As TensorSource::ReadCacheScales.
std::optional<CacheScales> FindCacheScales(const TensorTable& table,
                                           const QuantizationConfig& quantization,
                                           const std::string& attention, int kv_heads);

}  // namespace lockstep
