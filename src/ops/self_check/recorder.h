#pragma once

#include <functional>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "ops/ops.h"

namespace lockstep::self_check {

// Makes random inputs, which are the same on every device, and records the results that a device
// computes from them. `ops` must outlive it.
class Recorder {
 public:
  struct Outcome {
    std::string operation;
    std::vector<float> values;
  };

  // `operands` is the operand type of the device that is tested, whichever `ops` is.
  explicit Recorder(Ops& ops, DType operands = DType::kFloat32) : ops_(ops), operands_(operands) {}

  Ops& ops() { return ops_; }
  const std::vector<Outcome>& outcomes() const { return outcomes_; }

  // The values are from -1 to 1. A matrix lives as long as this object.
  std::vector<float> RandomValues(int count);
  Vector RandomVector(int size);
  Matrix Random(int rows, int cols);
  Matrix RandomOperand(int rows, int cols);

  void Record(std::string operation, Matrix x);
  // Rounds as the tested device stores an operand, since the scalar recipes keep theirs in float32.
  void RecordOperand(std::string operation, Matrix x);
  void Record(std::string operation, std::span<const Sample> samples);

  // `observer` is called after each Record, with the name of the operation.
  void OnRecord(std::function<void(const std::string&)> observer) {
    observer_ = std::move(observer);
  }

 private:
  void RoundAsOperands(std::span<float> values) const;

  Ops& ops_;
  DType operands_;
  std::minstd_rand random_;
  std::vector<Buffer> buffers_;
  std::vector<Outcome> outcomes_;
  std::function<void(const std::string&)> observer_;
};

// Runs `work` on both devices, and names the first operation whose results differ in any bit. Any
// NaN equals any other.
std::optional<std::string> FirstDifference(Ops& tested, Ops& scalar,
                                           const std::function<void(Recorder&)>& work);

}  // namespace lockstep::self_check
