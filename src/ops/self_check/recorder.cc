#include "ops/self_check/recorder.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>

#include "ops/tensor_core_weights.h"

namespace lockstep::self_check {

std::vector<float> Recorder::RandomValues(int count) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random_()) * 0x1p-30F - 1;
  return values;
}

Vector Recorder::RandomVector(int size) {
  Vector vector{ops_.Allocate(size), size};
  ops_.Upload(RandomValues(size), {vector.data.get(), 1, size, size});
  return vector;
}

Matrix Recorder::Random(int rows, int cols) {
  buffers_.push_back(RandomVector(rows * cols).data);
  return {buffers_.back().get(), rows, cols, cols};
}

Matrix Recorder::RandomOperand(int rows, int cols) {
  buffers_.push_back(ops_.Allocate(rows * cols));
  const Matrix operand{buffers_.back().get(), rows, cols, cols, ops_.operand_type()};
  std::vector<float> values = RandomValues(rows * cols);
  RoundAsOperands(values);
  ops_.Upload(values, operand);
  return operand;
}

void Recorder::RoundAsOperands(std::span<float> values) const {
  if (operands_ == DType::kFloat32) return;
  for (float& value : values) {
    value = recipe::WidenOperand(operands_, recipe::RoundToOperand(operands_, value));
  }
}

void Recorder::RecordOperand(std::string operation, Matrix x) {
  Record(std::move(operation), x);
  RoundAsOperands(outcomes_.back().values);
}

void Recorder::Record(std::string operation, Matrix x) {
  outcomes_.push_back({std::move(operation), std::vector<float>(x.rows * x.cols)});
  ops_.Download(x, outcomes_.back().values);
  if (observer_) observer_(outcomes_.back().operation);
}

void Recorder::Record(std::string operation, std::span<const Sample> samples) {
  std::vector<float> values;
  const auto add = [&](int whole, float value) {
    values.insert(values.end(), {static_cast<float>(whole), value});
  };
  for (const Sample& sample : samples) {
    add(ToIndex(sample.token), static_cast<float>(sample.status));
    if (!sample.scores) continue;
    add(sample.scores->rank, sample.scores->logprob);
    for (const TokenValue& entry : sample.scores->top) add(ToIndex(entry.token), entry.value);
  }
  outcomes_.push_back({std::move(operation), std::move(values)});
  if (observer_) observer_(outcomes_.back().operation);
}

std::optional<std::string> FirstDifference(Ops& tested, Ops& scalar,
                                           const std::function<void(Recorder&)>& work) {
  Recorder expected(scalar, tested.operand_type());
  work(expected);
  Recorder actual(tested, tested.operand_type());
  work(actual);
  const auto same = [](float a, float b) {
    return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b) ||
           (std::isnan(a) && std::isnan(b));
  };
  for (int i = 0; i < Count(expected.outcomes()); ++i) {
    const Recorder::Outcome& outcome = expected.outcomes()[i];
    if (!std::ranges::equal(outcome.values, actual.outcomes()[i].values, same)) {
      return outcome.operation;
    }
  }
  return std::nullopt;
}

}  // namespace lockstep::self_check
