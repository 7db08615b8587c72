#include "checkpoint/weight_loader.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

namespace lockstep {
namespace {

class Placeholder final : public Weight {
 public:
  Placeholder(int outputs, int inputs) : Weight(outputs, inputs) {}
  std::int64_t bytes() const override { return 0; }
};

Quantization QuantizationFor(WeightRole role, Quantization asked) {
  if (role == WeightRole::kTable || role == WeightRole::kRouter) return Quantization::kNone;
  if (role == WeightRole::kHead && asked == Quantization::kInt4) return Quantization::kInt8;
  return asked;
}

int CountHeld(const Held& held, int all) {
  int count = 0;
  for (const Share& share : held) count += share.count;
  return held.empty() ? all : count;
}

StoredMatrix HeldPart(const StoredMatrix& matrix, const Held& held) {
  if (CountHeld(held, matrix.outline.outputs) == matrix.outline.outputs) return matrix;
  std::vector<int> rows;
  for (const auto [first, count] : held) {
    for (int row = first; row < first + count; ++row) rows.push_back(row);
  }
  return SelectRows(matrix, std::move(rows));
}

// Training changes nearly every number of a tensor, so evenly spaced windows are enough.
// `copy(offset, window)` fetches one from the tensor's `size` bytes.
template <typename Copy>
void AddSample(Digest& digest, std::size_t size, Copy copy) {
  constexpr std::size_t kWindows = 64;
  std::array<std::byte, 256> bytes;
  digest.Add(size);
  const std::size_t step = std::max(bytes.size(), size / kWindows);
  for (std::size_t at = 0; at < size; at += step) {
    const std::span window(bytes.data(), std::min(bytes.size(), size - at));
    copy(at, window);
    digest.Add(window);
  }
}

}  // namespace

std::unique_ptr<Weight> WeightLoader::LoadMatrix(const std::string& module, int outputs, int inputs,
                                                 WeightRole role, const Held& held) {
  return Place(source_.ClaimMatrix(module, outputs, inputs, role), held, role);
}

std::unique_ptr<Weight> WeightLoader::LoadRows(const std::string& module, int outputs, int inputs,
                                               std::vector<int> rows, WeightRole role,
                                               const Held& held) {
  return Place(SelectRows(source_.ClaimMatrix(module, outputs, inputs, role), std::move(rows)),
               held, role);
}

std::vector<Expert> WeightLoader::LoadExperts(const std::string& module, const ExpertsSpec& spec) {
  const double share = static_cast<double>(spec.active) / spec.count;
  const auto place = [&](const StoredExpert::Part& stored, const Held& held) {
    Expert::Part part{PlaceMatrix(stored.matrix, held, quantization_, share)};
    if (stored.bias)
      part.bias = PlaceVector(stored.matrix.outline.outputs, stored.bias, held, share);
    return part;
  };
  const Held activations{SplitOutputs(shard_, spec.width).held()};
  const Held results{SplitOutputs(shard_, spec.hidden).held()};
  std::vector<Expert> experts;
  experts.reserve(spec.count);
  for (int i = 0; i < spec.count; ++i) {
    const StoredExpert stored = source_.ClaimExpert(module, spec, i);
    experts.push_back({place(stored.gate, activations), place(stored.up, activations),
                       place(stored.down, results), activations.front().first});
  }
  return experts;
}

Vector WeightLoader::LoadVector(const std::string& name, int size, float offset, const Held& held) {
  return PlaceVector(size, source_.ClaimFloats(name, {size}, offset), held, 1);
}

std::vector<float> WeightLoader::ReadFloats(const std::string& name, const Shape& shape) {
  std::vector<float> values = source_.ClaimFloats(name, shape, 0)();
  Observe(std::as_bytes(std::span(values)));
  return values;
}

std::vector<std::int64_t> WeightLoader::ReadIntegers(const std::string& name, const Shape& shape) {
  std::vector<std::int64_t> values = source_.ReadIntegers(name, shape);
  Observe(std::as_bytes(std::span(values)));
  return values;
}

Vector WeightLoader::MakeVector(std::span<const float> values, const Held& held) {
  return PlaceVector(
      Count(values), [&] { return std::vector(values.begin(), values.end()); }, held, 1);
}

std::unique_ptr<Weight> WeightLoader::Place(const StoredMatrix& matrix, const Held& held,
                                            WeightRole role) {
  return PlaceMatrix(matrix, held, QuantizationFor(role, quantization_),
                     role == WeightRole::kTable ? 0 : 1);
}

std::int64_t SizingLoader::bytes_per_token() const { return std::llround(bytes_per_token_); }

std::unique_ptr<Weight> SizingLoader::PlaceMatrix(const StoredMatrix& matrix, const Held& held,
                                                  Quantization quantization, double share) {
  const HostMatrix outline = HeldPart(matrix, held).outline;
  Add(ops_.WeightBytes(outline, quantization), share);
  return std::make_unique<Placeholder>(outline.outputs, outline.inputs);
}

Vector SizingLoader::PlaceVector(int size, const FloatReader& /*read*/, const Held& held,
                                 double share) {
  const int count = CountHeld(held, size);
  Add(count * std::int64_t{sizeof(float)}, share);
  return {.size = count};
}

void SizingLoader::Add(std::int64_t bytes, double share) {
  // Far beyond any machine. A config alone can ask for more than 64 bits hold.
  constexpr std::int64_t kMaxBytes = std::int64_t{1} << 60;
  bytes_ = std::min(bytes_ + bytes, kMaxBytes);
  bytes_per_token_ += static_cast<double>(bytes) * share;
}

std::unique_ptr<Weight> DeviceLoader::PlaceMatrix(const StoredMatrix& matrix, const Held& held,
                                                  Quantization quantization, double /*share*/) {
  std::unique_ptr<Weight> weight;
  matrix.read([&](const HostMatrix& stored) {
    LendRows(stored, HeldPart(matrix, held).rows,
             [&](const HostMatrix& part) { weight = ops_.CreateWeight(part, quantization); });
    Identify(stored, matrix.rows);
  });
  return weight;
}

Vector DeviceLoader::PlaceVector(int size, const FloatReader& read, const Held& held,
                                 double /*share*/) {
  const std::vector<float> values = read();
  Observe(std::as_bytes(std::span(values)));
  std::vector<float> kept;
  for (const auto [first, count] : held.empty() ? Held{{0, size}} : held) {
    kept.insert(kept.end(), values.begin() + first, values.begin() + first + count);
  }
  Vector vector{ops_.Allocate(kept.size()), Count(kept)};
  ops_.Upload(kept, {vector.data.get(), 1, vector.size, vector.size});
  return vector;
}

void DeviceLoader::Observe(std::span<const std::byte> bytes) {
  AddSample(identity_, bytes.size(), [&](std::size_t at, std::span<std::byte> window) {
    std::ranges::copy(bytes.subspan(at, window.size()), window.begin());
  });
}

void DeviceLoader::Identify(const HostMatrix& stored, std::span<const int> rows) {
  // As if the rows had been copied out. `sharing` rows of the matrix have one row of `data`.
  const auto observe = [&](const void* data, std::size_t row_bytes, int sharing) {
    const auto* bytes = static_cast<const std::byte*>(data);
    if (rows.empty()) return Observe({bytes, CeilDiv(stored.outputs, sharing) * row_bytes});
    AddSample(identity_, rows.size() * row_bytes, [&](std::size_t at, std::span<std::byte> window) {
      while (!window.empty()) {
        const std::size_t count = std::min(window.size(), row_bytes - at % row_bytes);
        std::copy_n(bytes + rows[at / row_bytes] / sharing * row_bytes + at % row_bytes, count,
                    window.begin());
        window = window.subspan(count);
        at += count;
      }
    });
  };
  identity_.Add(NameOf(stored.dtype)).Add(stored.inputs);
  observe(stored.data, RowBytes(stored), 1);
  if (!stored.encoding) return;
  const Encoding& encoding = *stored.encoding;
  const std::size_t groups = ScaleColumns(stored);
  identity_.Add(ToIndex(encoding.code_type)).Add(ToIndex(encoding.scale_type));
  identity_.Add(std::bit_cast<std::uint32_t>(encoding.global_scale));
  observe(encoding.scales, groups * SizeOf(encoding.scale_type), encoding.group_outputs);
  if (encoding.has_zero_points) observe(encoding.zero_points, groups, encoding.group_outputs);
  if (encoding.has_input_order) {
    Observe(std::as_bytes(std::span(encoding.input_order, stored.inputs)));
  }
}

}  // namespace lockstep
