#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "checkpoint/digest.h"
#include "checkpoint/tensor_source.h"
#include "ops/ops.h"

namespace lockstep {

// What a matrix is for, which decides how far it may be quantised.
enum class WeightRole {
  kLayer,  // As far as was asked.
  kHead,   // To 8 bits at most, since its errors go straight into the logits.
  kTable,  // Not at all: a step reads only a few of its rows.
};

// A model's only way to its weights, by name and shape. Every method throws ConfigError if the
// checkpoint disagrees.
class WeightLoader {
 public:
  virtual ~WeightLoader() = default;

  // `module` is the tensor's name without ".weight".
  virtual std::unique_ptr<Weight> LoadMatrix(const std::string& module, int outputs, int inputs,
                                             WeightRole role) = 0;
  virtual Vector LoadVector(const std::string& name, int size) = 0;

  // Tolerates a matrix that the model does not need.
  virtual void SkipMatrix(const std::string& module) = 0;
};

// Reads no weight: it checks names and shapes, adds up sizes, and returns placeholders that have a
// shape and no contents. `ops` and `source` must outlive it.
class SizingLoader final : public WeightLoader {
 public:
  SizingLoader(const Ops& ops, TensorSource& source, Quantization quantization)
      : ops_(ops), source_(source), quantization_(quantization) {}

  std::unique_ptr<Weight> LoadMatrix(const std::string& module, int outputs, int inputs,
                                     WeightRole role) override;
  Vector LoadVector(const std::string& name, int size) override;
  void SkipMatrix(const std::string& module) override;

  // What DeviceLoader would allocate for the same calls.
  std::int64_t bytes() const { return bytes_; }

 private:
  const Ops& ops_;
  TensorSource& source_;
  Quantization quantization_;
  std::int64_t bytes_ = 0;
};

// Puts weights on the device, holding one tensor of the source at a time. `ops` and `source` must
// outlive it.
class DeviceLoader final : public WeightLoader {
 public:
  DeviceLoader(Ops& ops, TensorSource& source, Quantization quantization)
      : ops_(ops), source_(source), quantization_(quantization) {}

  std::unique_ptr<Weight> LoadMatrix(const std::string& module, int outputs, int inputs,
                                     WeightRole role) override;
  Vector LoadVector(const std::string& name, int size) override;
  void SkipMatrix(const std::string& module) override;

  // A hash of the name, type, shape and a sample of the bytes of all that was loaded.
  std::uint64_t identity() const { return identity_.value(); }

 private:
  void Identify(const TensorSpec& spec, DType dtype, std::span<const std::byte> bytes);

  Ops& ops_;
  TensorSource& source_;
  Quantization quantization_;
  Digest identity_;
};

}  // namespace lockstep
