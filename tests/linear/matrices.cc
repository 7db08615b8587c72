#include "matrices.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "base/check.h"
#include "emulated_avx512.h"

namespace lockstep::test {
namespace {

constexpr int kWholeRow = 1 << 30;

template <typename T>
void Append(T value, std::vector<std::uint8_t>& bytes) {
  const auto parts = std::bit_cast<std::array<std::uint8_t, sizeof value>>(value);
  bytes.insert(bytes.end(), parts.begin(), parts.end());
}

// Returns the value as it was stored.
float AppendFloat(DType dtype, float value, std::vector<std::uint8_t>& bytes) {
  if (dtype == DType::kFloat32) {
    Append(value, bytes);
    return value;
  }
  const bool half = dtype == DType::kFloat16;
  const std::uint16_t bits = half ? FloatToFloat16(value) : FloatToBFloat16(value);
  Append(bits, bytes);
  return half ? Float16ToFloat(bits) : BFloat16ToFloat(bits);
}

double AppendScale(ScaleType type, std::mt19937& random, std::vector<std::uint8_t>& bytes) {
  if (type == ScaleType::kE8M0) {
    bytes.push_back(120 + random() % 4);
    return std::ldexp(1.0, bytes.back() - 127);
  }
  if (type == ScaleType::kE4M3) {
    bytes.push_back(random() % 40);  // Some are denormal.
    return E4M3Value(bytes.back());
  }
  const DType dtype = type == ScaleType::kFloat32   ? DType::kFloat32
                      : type == ScaleType::kFloat16 ? DType::kFloat16
                                                    : DType::kBFloat16;
  return AppendFloat(dtype, static_cast<float>(500 + random() % 1000) * 1e-5F, bytes);
}

double CodeValue(CodeType type, int code, int zero_point) {
  constexpr std::array kE2M1{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};
  if (type == CodeType::kE2M1) return (code >= 8 ? -1 : 1) * kE2M1.at(code % 8);
  return type == CodeType::kE4M3 ? E4M3Value(code) : code - zero_point;
}

void FillCodes(Source& source, unsigned seed) {
  std::mt19937 random(seed);
  const Encoding& encoding = *source.storage.encoding;
  const CodeType type = encoding.code_type;
  const int inputs = source.values.cols;
  const int levels = type == CodeType::kInt4 || type == CodeType::kE2M1 ? 16 : 256;
  const int groups = CeilDiv(inputs, encoding.group_inputs);

  std::vector<double> scales(CeilDiv(source.values.rows, encoding.group_outputs) *
                             static_cast<std::size_t>(groups));
  for (double& scale : scales) {
    scale = AppendScale(encoding.scale_type, random, source.scales) * encoding.global_scale;
    source.zero_points.push_back(encoding.has_zero_points ? random() % levels : levels / 2);
  }
  source.input_order.resize(inputs);
  std::iota(source.input_order.begin(), source.input_order.end(), 0);
  if (encoding.has_input_order) std::ranges::shuffle(source.input_order, random);
  std::vector<int> group_of(inputs);
  for (int i = 0; i < inputs; ++i) group_of[source.input_order[i]] = i / encoding.group_inputs;

  for (int output = 0; output < source.values.rows; ++output) {
    for (int input = 0; input < inputs; ++input) {
      int code = static_cast<int>(random() % levels);
      if (type == CodeType::kE4M3 && code % 128 == 127) --code;
      if (levels == 16 && input % 2 == 1) {
        source.data.back() += code * 16;
      } else {
        source.data.push_back(code);
      }
      const int block = output / encoding.group_outputs * groups + group_of[input];
      source.values(output, input) =
          static_cast<float>(CodeValue(type, code, source.zero_points[block]) * scales[block]);
    }
  }
}

void FillFloats(Source& source) {
  for (int output = 0; output < source.values.rows; ++output) {
    for (int input = 0; input < source.values.cols; ++input) {
      float& value = source.values(output, input);
      value = AppendFloat(source.storage.dtype, value, source.data);
    }
  }
}

// In each 32, the value of largest magnitude gets the code `extreme`. No code is above `highest`.
Grid RoundGroups(const Grid& w, float extreme, float highest) {
  Grid out = w;
  for (int row = 0; row < w.rows; ++row) {
    for (int first = 0; first < w.cols; first += 32) {
      const std::span group(&out(row, first), 32);
      const float step = std::ranges::max(group, {}, [](float v) { return std::abs(v); }) / extreme;
      for (float& value : group) {
        value = std::min(std::floor(value / step + 0.5F), highest) *
                Float16ToFloat(FloatToFloat16(step));
      }
    }
  }
  return out;
}

}  // namespace

const std::vector<Storage>& Storages() {
  using C = CodeType;
  using S = ScaleType;
  const auto encoded = [](const char* name, const Encoding& encoding) {
    return Storage{.name = name, .encoding = encoding};
  };
  // For normal weights in groups of 32, the largest is about 2.4 deviations, and rounding errs by a
  // step over the root of 12: 0.0055 in 127 steps, 0.087 in 8. Three bits of mantissa give 0.027.
  static const std::vector<Storage> storages{
      {"float32", DType::kFloat32},
      {"float16", DType::kFloat16},
      {"bfloat16", DType::kBFloat16},
      {"int8", DType::kBFloat16, Quantization::kInt8, {}, 0.006},
      {"int4", DType::kFloat32, Quantization::kInt4, {}, 0.087},
      {"fp8", DType::kFloat16, Quantization::kFp8, {}, 0.028},
      encoded("int4_16", {C::kInt4, S::kBFloat16, 16}),
      encoded("int4_128_zeros", {C::kInt4, S::kFloat16, 128, 1, true}),
      encoded("int4_64_zeros_order", {C::kInt4, S::kFloat16, 64, 1, true, true}),
      encoded("int8_16_order", {C::kInt8, S::kFloat16, 16, 1, false, true}),
      encoded("int8_row_zeros", {C::kInt8, S::kFloat32, kWholeRow, 1, true}),
      encoded("fp8_tensor", {C::kE4M3, S::kFloat32, kWholeRow, kWholeRow}),
      encoded("fp8_row", {C::kE4M3, S::kFloat16, kWholeRow}),
      encoded("fp8_block", {C::kE4M3, S::kBFloat16, 128, 128}),
      encoded("mxfp4", {C::kE2M1, S::kE8M0, 32}),
      encoded("nvfp4", {.code_type = C::kE2M1,
                        .scale_type = S::kE4M3,
                        .group_inputs = 16,
                        .global_scale = 0.3F}),
  };
  return storages;
}

const Storage& StorageNamed(const std::string& name) {
  const auto storage = std::ranges::find(Storages(), name, &Storage::name);
  CHECK(storage != Storages().end(), "no storage is named {}", name);
  return *storage;
}

Grid::Grid(int height, int width, float value)
    : rows(height), cols(width), data(static_cast<std::size_t>(rows) * (cols + kGap), NAN) {
  for (int row = 0; row < rows; ++row) std::fill_n(&(*this)(row, 0), cols, value);
}

Grid Grid::Random(int height, int width, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Grid grid(height, width);
  for (int row = 0; row < height; ++row) {
    std::generate_n(&grid(row, 0), width, [&] { return normal(random); });
  }
  return grid;
}

Grid Grid::Rows(int first, int count) const {
  Grid part(count, cols);
  std::copy_n(data.begin() + first * (cols + kGap), part.data.size(), part.data.begin());
  return part;
}

Source::Source(const Storage& how, int outputs, int inputs, unsigned seed)
    : storage(how), values(Grid::Random(outputs, inputs, seed)) {
  if (storage.encoding) {
    FillCodes(*this, seed);
  } else {
    FillFloats(*this);
  }
}

Source::Source(const Storage& how, const Grid& weights) : storage(how), values(weights) {
  FillFloats(*this);
}

HostMatrix Source::Host() const {
  HostMatrix host{reinterpret_cast<const std::byte*>(data.data()), storage.dtype, values.rows,
                  values.cols, storage.encoding};
  if (host.encoding) {
    host.encoding->scales = reinterpret_cast<const std::byte*>(scales.data());
    host.encoding->zero_points = zero_points.data();
    host.encoding->input_order = input_order.data();
  }
  return host;
}

std::unique_ptr<Weight> Source::Load(cpu::LinearOps& ops) const {
  return ops.CreateWeight(Host(), storage.quantization);
}

std::vector<Backend> Backends(ThreadPool& pool, DType dtype) {
  std::vector<Backend> backends;
  const auto add = [&](std::string_view name, const auto& kernels) {
    backends.push_back({std::string(name), std::make_unique<cpu::LinearOps>(pool, kernels, dtype)});
  };
  const std::vector<cpu::Isa> isas = cpu::SupportedIsas();
  for (const cpu::Isa isa : isas) add(NameOf(isa), isa);
#if defined(__x86_64__)
  const cpu::Isa best = isas.back();
  if (best == cpu::Isa::kScalar) return backends;
  if (best < cpu::Isa::kAvx512) add("emulated avx512", cpu::EmulatedAvx512Kernels());
  // The extensions change only kernels that narrow.
  if (dtype == DType::kFloat32) return backends;
  if (best < cpu::Isa::kAvx512Bf16) add("emulated vnni+bf16", cpu::EmulatedAvx512Bf16Kernels());
#endif
  return backends;
}

Grid Multiply(cpu::LinearOps& ops, Grid x, const Weight& weight) {
  Grid out(x.rows, weight.outputs(), NAN);
  ops.Linear(x.View(), std::array{Projection{.weight = &weight, .out = out.View()}});
  return out;
}

Grid EmbedAll(cpu::LinearOps& ops, const Weight& table) {
  std::vector<TokenId> tokens(table.outputs());
  for (int token = 0; token < table.outputs(); ++token) tokens[token] = TokenId{token};
  Grid out(table.outputs(), table.inputs(), NAN);
  ops.Embed(table, tokens, out.View());
  return out;
}

Grid ExactProduct(const Grid& x, const Grid& w) {
  Grid out(x.rows, w.rows);
  for (int row = 0; row < x.rows; ++row) {
    for (int output = 0; output < w.rows; ++output) {
      double sum = 0;
      for (int i = 0; i < x.cols; ++i) sum += double{x(row, i)} * w(output, i);
      out(row, output) = static_cast<float>(sum);
    }
  }
  return out;
}

Grid RoundLikeQ40(const Grid& w) { return RoundGroups(w, -8, 7); }

Grid RoundLikeQ80(const Grid& w) { return RoundGroups(w, 127, 127); }

double RelativeRms(const Grid& actual, const Grid& expected) {
  double error = 0;
  double size = 0;
  for (int row = 0; row < expected.rows; ++row) {
    for (int col = 0; col < expected.cols; ++col) {
      error += std::pow(double{actual(row, col)} - expected(row, col), 2);
      size += std::pow(double{expected(row, col)}, 2);
    }
  }
  return std::sqrt(error / size);
}

std::string Difference(const Grid& actual, const Grid& expected) {
  if (actual.rows != expected.rows || actual.cols != expected.cols) return "the shapes differ";
  for (int row = 0; row < expected.rows; ++row) {
    for (int col = 0; col < expected.cols + Grid::kGap; ++col) {
      const float a = actual(row, col);
      const float e = expected(row, col);
      if (std::isnan(a) && std::isnan(e)) continue;
      if (std::bit_cast<std::uint32_t>(a) != std::bit_cast<std::uint32_t>(e)) {
        return fmt::format("({}, {}) is {}, not {}", row, col, a, e);
      }
    }
  }
  return "";
}

double E4M3Value(int code) {
  const int exponent = code / 8 % 16;
  const double magnitude =
      exponent == 0 ? std::ldexp(code % 8, -9) : std::ldexp(1 + code % 8 / 8.0, exponent - 7);
  return code >= 128 ? -magnitude : magnitude;
}

}  // namespace lockstep::test
