#pragma once

#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "ops/ops.h"

namespace lockstep {

// Small work on random numbers, the same on every device, and a record of what came of it. A
// self-check is made of these.
class Trial {
 public:
  struct Outcome {
    std::string operation;
    std::vector<float> values;
  };

  explicit Trial(Ops& ops) : ops_(ops) {}

  Ops& ops() { return ops_; }
  const std::vector<Outcome>& outcomes() const { return outcomes_; }

  // Their shapes are ragged, and just large enough to cross a span.
  void RowOperations();
  void Products(DType dtype, Quantization quantization, const char* format);
  void Attention(DType dtype);
  void DeltaNet();
  void Mixture();
  void Sampling();

  // From -1 to 1. A matrix lives as long as this object.
  std::vector<float> RandomValues(int count);
  Vector RandomVector(int size);
  Matrix Random(int rows, int cols);

  void Record(std::string operation, Matrix x);
  void Record(std::string operation, std::span<const Sample> samples);

  // `observer` is called after each Record, with the name of the operation.
  void OnRecord(std::function<void(const std::string&)> observer) {
    observer_ = std::move(observer);
  }

 private:
  Ops& ops_;
  std::minstd_rand random_;
  std::vector<Buffer> buffers_;
  std::vector<Outcome> outcomes_;
  std::function<void(const std::string&)> observer_;
};

// Gives both devices `work`, and names the first outcome in which a bit differs. Any NaN equals any
// other.
std::optional<std::string> FirstDifference(Ops& tested, Ops& scalar,
                                           const std::function<void(Trial&)>& work);

}  // namespace lockstep
