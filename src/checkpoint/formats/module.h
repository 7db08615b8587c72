#pragma once

#include <optional>
#include <string>

#include "checkpoint/quantization_config.h"
#include "checkpoint/tensor_source.h"
#include "checkpoint/tensor_table.h"

namespace lockstep {

// Where a matrix of [outputs, inputs] is to be found.
struct Module {
  // The place of an expert in tensors whose first dimension stacks all those of a layer.
  struct Stack {
    int count = 0;
    int index = 0;
  };

  // `tensor` is a name such as "weight" or "weight_scale". Of a stack, Claim gives this matrix's
  // slice, or the whole tensor if that is one number for all. It throws ConfigError.
  std::string NameOf(const char* tensor) const;
  bool Has(const char* tensor) const { return table.Find(NameOf(tensor)).has_value(); }
  Tensor Claim(const char* tensor) const;

  TensorTable& table;
  const QuantizationConfig& quantization;
  std::string name;
  int outputs = 0;
  int inputs = 0;
  std::optional<Stack> stack;
};

}  // namespace lockstep
