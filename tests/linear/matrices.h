#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ops/cpu/linear/linear.h"

// Weights and activations for the tests, and arithmetic on them that shares nothing with src/.
namespace lockstep::test {

// One way to store a weight.
struct Storage {
  std::string name;
  DType dtype = DType::kFloat32;
  Quantization quantization = Quantization::kNone;
  std::optional<Encoding> encoding;  // Without its pointers.
  double weight_error = 0;           // RMS, relative, that quantising at load may add.
};

const std::vector<Storage>& Storages();
const Storage& StorageNamed(const std::string& name);

// A matrix with a gap of NaNs after each row, which nothing may read or write.
struct Grid {
  static constexpr int kGap = 3;

  Grid(int height, int width, float value = 0);
  // Normal values.
  static Grid Random(int height, int width, unsigned seed);

  float& operator()(int row, int col) { return data[row * (cols + kGap) + col]; }
  float operator()(int row, int col) const { return data[row * (cols + kGap) + col]; }
  Matrix View() { return {data.data(), rows, cols, cols + kGap}; }
  Grid Rows(int first, int count) const;

  int rows;
  int cols;
  std::vector<float> data;
};

// A weight as a checkpoint would hold it.
struct Source {
  // With random weights, or random codes and scales.
  Source(const Storage& how, int outputs, int inputs, unsigned seed = 1);
  // With these weights, rounded. Not for encodings.
  Source(const Storage& how, const Grid& weights);

  HostMatrix Host() const;
  std::unique_ptr<Weight> Load(cpu::LinearOps& ops) const;

  Storage storage;
  Grid values;  // What the bytes stand for.
  std::vector<std::uint8_t> data;
  std::vector<std::uint8_t> scales;
  std::vector<std::uint8_t> zero_points;
  std::vector<std::int32_t> input_order;
};

struct Backend {
  std::string name;
  std::unique_ptr<cpu::LinearOps> ops;
};

// The scalar recipes first, then all that this CPU can run or emulate.
std::vector<Backend> Backends(ThreadPool& pool, DType dtype);

Grid Multiply(cpu::LinearOps& ops, Grid x, const Weight& weight);
Grid EmbedAll(cpu::LinearOps& ops, const Weight& table);

// x w^T, summed in double precision.
Grid ExactProduct(const Grid& x, const Grid& w);

// The weights after llama.cpp's Q4_0: in each 32, the largest in magnitude becomes -8.
Grid RoundLikeQ40(const Grid& w);

// The same for Q8_0, which its activations share: the largest becomes 127.
Grid RoundLikeQ80(const Grid& w);

double RelativeRms(const Grid& actual, const Grid& expected);

// Empty if the bits are the same, gaps included. Any NaN equals any other.
std::string Difference(const Grid& actual, const Grid& expected);

double E4M3Value(int code);

}  // namespace lockstep::test
