#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "checkpoint/host_table.h"
#include "checkpoint/quantization_config.h"
#include "checkpoint/stored_matrix.h"
#include "checkpoint/tensor_layout.h"
#include "ops/dtype.h"

namespace lockstep {

using Shape = std::vector<std::int64_t>;

// What a matrix is for, which decides how far it may be quantised as it is loaded.
enum class WeightRole {
  kLayer,   // As far as was asked.
  kHead,    // To 8 bits at most, since its errors go straight into the logits.
  kTable,   // Not at all: a step reads only a few of its rows.
  kRouter,  // Not at all: it is small, and an error in a router or gate changes what runs.
};

// How a family lays out the experts of a layer when it stores them all in one tensor.
enum class ExpertFusion {
  kStacked,      // Qwen: [experts, 2 * width, hidden], the gate's rows and then the up's.
  kInterleaved,  // gpt-oss: gate and up alternate, and floating-point tensors are transposed.
};

// The experts of one layer. Each has a gate and an up of [width, hidden] and a down of [hidden,
// width].
struct ExpertsSpec {
  int count = 0;
  int active = 0;  // For each token.
  int hidden = 0;
  int width = 0;
  ExpertFusion fusion = ExpertFusion::kStacked;
  bool has_bias = false;
  bool gated = true;  // If false, they have no gate.
};

struct StoredExpert {
  struct Part {
    StoredMatrix matrix;
    FloatReader bias;  // Empty if there is none.
  };
  Part gate;  // Empty unless the experts are gated.
  Part up;
  Part down;
};

// For each KV head, what its keys and its values are divided by before an FP8 cache stores them.
struct CacheScales {
  std::vector<float> keys;
  std::vector<float> values;
};

// Where a model's numbers come from. One thread at a time.
//
// To claim is to account for tensors without reading them. It throws a ConfigError that names the
// tensor if one is missing or has another shape or type.
class TensorSource {
 public:
  virtual ~TensorSource() = default;

  // Whether the name of any tensor begins with `prefix`.
  virtual bool Has(const std::string& prefix) const = 0;

  // Whether the module's weights are stored, in any format, and not only their scales.
  virtual bool HasMatrix(const std::string& module) const = 0;

  // Whether two modules are stored as equal tensors. Only the first call for a pair reads them.
  virtual bool AreCopies(const std::string& module, const std::string& other) = 0;

  // `module` is the name that the matrix's tensors share, without ".weight" or the like.
  virtual StoredMatrix ClaimMatrix(const std::string& module, int outputs, int inputs,
                                   WeightRole role) = 0;
  virtual StoredExpert ClaimExpert(const std::string& module, const ExpertsSpec& spec,
                                   int index) = 0;
  // `offset` is added to each stored number.
  virtual FloatReader ClaimFloats(const std::string& name, const Shape& shape, float offset) = 0;

  // Claims an embedding that stays where it is. A container need not be able to.
  virtual std::unique_ptr<HostTable> ClaimTable(const std::string& module,
                                                const TableShape& /*shape*/) {
    throw ConfigError("{} can only be read from safetensors files.", module);
  }

  // Claims and reads a tensor of integers or booleans.
  virtual std::vector<std::int64_t> ReadIntegers(const std::string& name, const Shape& shape) = 0;

  // The scales of the module `attention`, unless it has none or all are 1. They need no claim.
  // Throws a ConfigError that names a tensor which cannot be applied.
  virtual std::optional<CacheScales> ReadCacheScales(const std::string& attention,
                                                     int kv_heads) const = 0;

  // Accounts for the tensors, if any, whose names begin with `prefix`.
  virtual void Skip(const std::string& prefix) = 0;

  // Throws a ConfigError that names a tensor that has not been accounted for, if there is one.
  virtual void CheckAllClaimed() const = 0;

  // Throws ConfigError if a file's size or time has changed since it was opened. What was read may
  // then be a mixture of two models.
  virtual void CheckUnchanged() const = 0;

  // The type in which most of the floating-point numbers are stored.
  virtual DType PrevailingDType() const = 0;
};

// The weight files of `folder`, with their headers checked. Throws ConfigError.
std::unique_ptr<TensorSource> OpenStoredTensors(const std::filesystem::path& folder,
                                                QuantizationConfig quantization = {},
                                                const TensorLayout& layout = {});

// Makes up whatever is asked for, from its name and shape alone, in the format that `quantization`
// implies. Activations keep a usual size. Has() is always false, and integers are zero.
std::unique_ptr<TensorSource> CreateRandomTensors(DType dtype,
                                                  QuantizationConfig quantization = {});

}  // namespace lockstep
