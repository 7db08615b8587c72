#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/dtype.h"

namespace lockstep {

// A matrix [outputs, inputs] in host memory, row-major, as a checkpoint stores it. Borrowed, and
// not necessarily aligned.
struct HostMatrix {
  const std::byte* data = nullptr;
  DType dtype = DType::kFloat32;
  int outputs = 0;
  int inputs = 0;
};

// What becomes of floating-point weights as they are loaded.
enum class Quantization { kNone, kInt8, kInt4 };

// A matrix [outputs, inputs] on the device, in whatever layout its back end multiplies fastest.
class Weight {
 public:
  virtual ~Weight() = default;
  Weight(const Weight&) = delete;
  Weight& operator=(const Weight&) = delete;

  int outputs() const { return outputs_; }
  int inputs() const { return inputs_; }
  virtual std::int64_t bytes() const = 0;

 protected:
  Weight(int outputs, int inputs) : outputs_(outputs), inputs_(inputs) {}

 private:
  int outputs_;
  int inputs_;
};

}  // namespace lockstep
