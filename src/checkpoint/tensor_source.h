#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ops/dtype.h"

namespace lockstep {

// A floating-point tensor that a model needs.
struct TensorSpec {
  std::string name;
  std::vector<std::int64_t> shape;
};

// Where a model's numbers come from. One thread at a time.
class TensorSource {
 public:
  using Consumer = std::function<void(std::span<const std::byte>)>;

  virtual ~TensorSource() = default;

  // Accounts for a tensor without reading it, and says how it is stored. Throws a ConfigError that
  // names it if it is missing or has another shape or kind.
  virtual DType Claim(const TensorSpec& spec) = 0;

  // Accounts for a tensor that may be present and is not needed.
  virtual void Waive(const std::string& name) = 0;

  // Throws a ConfigError that names a tensor that has not been accounted for, if there is one.
  virtual void CheckAllClaimed() const = 0;

  // Lends a claimed tensor's bytes, which take up memory only during the call.
  virtual void Read(const TensorSpec& spec, const Consumer& consume) = 0;

  // The type in which most of the numbers are stored.
  virtual DType PrevailingDType() const = 0;
};

// The safetensors files of `folder`, with their headers checked. Throws ConfigError.
std::unique_ptr<TensorSource> OpenStoredTensors(const std::filesystem::path& folder);

// Makes up whatever is asked for, from its name and shape alone. Activations keep a usual size.
std::unique_ptr<TensorSource> CreateRandomTensors(DType dtype);

}  // namespace lockstep
