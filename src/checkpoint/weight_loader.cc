#include "checkpoint/weight_loader.h"

#include <algorithm>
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

int CountRows(const RowRanges& local, int all) {
  int count = 0;
  for (const IndexRange& share : local) count += share.count;
  return local.empty() ? all : count;
}

StoredMatrix SelectRows(const StoredMatrix& matrix, const RowRanges& local) {
  if (CountRows(local, matrix.outline.outputs) == matrix.outline.outputs) return matrix;
  std::vector<int> rows;
  for (const auto [first, count] : local) {
    for (int row = first; row < first + count; ++row) rows.push_back(row);
  }
  return SelectRows(matrix, std::move(rows));
}

}  // namespace

std::unique_ptr<Weight> WeightLoader::LoadMatrix(const std::string& module, int outputs, int inputs,
                                                 WeightRole role, const RowRanges& local) {
  return CreateForRole(source_.ClaimMatrix(module, outputs, inputs, role), local, role);
}

std::unique_ptr<Weight> WeightLoader::LoadRows(const std::string& module, int outputs, int inputs,
                                               std::vector<int> rows, WeightRole role,
                                               const RowRanges& local) {
  return CreateForRole(
      SelectRows(source_.ClaimMatrix(module, outputs, inputs, role), std::move(rows)), local, role);
}

std::vector<std::unique_ptr<Weight>> WeightLoader::LoadPreciseMatrix(const std::string& module,
                                                                     int outputs, int inputs) {
  const StoredMatrix matrix = source_.ClaimMatrix(module, outputs, inputs, WeightRole::kRouter);
  const bool rounded = arithmetic() != Arithmetic::kPortable && !matrix.outline.encoding &&
                       matrix.outline.dtype == DType::kFloat32;
  std::vector<std::unique_ptr<Weight>> terms;
  for (const StoredMatrix& term : rounded ? BFloat16Terms(matrix) : std::vector{matrix}) {
    terms.push_back(CreateForRole(term, {}, WeightRole::kRouter));
  }
  return terms;
}

std::vector<Expert> WeightLoader::LoadExperts(const std::string& module, const ExpertsSpec& spec) {
  const double share = static_cast<double>(spec.active) / spec.count;
  const auto create = [&](const StoredExpert::Part& stored, const RowRanges& local) {
    Expert::Part part{CreateWeight(stored.matrix, local, quantization_, share)};
    if (stored.bias)
      part.bias = CreateVector(stored.matrix.outline.outputs, stored.bias, local, share);
    return part;
  };
  const RowRanges activations{SplitOutputs(shard_, spec.width).local()};
  const RowRanges results{SplitOutputs(shard_, spec.hidden).local()};
  std::vector<Expert> experts;
  experts.reserve(spec.count);
  for (int i = 0; i < spec.count; ++i) {
    const StoredExpert stored = source_.ClaimExpert(module, spec, i);
    experts.push_back({spec.gated ? create(stored.gate, activations) : Expert::Part{},
                       create(stored.up, activations), create(stored.down, results),
                       activations.front().first});
  }
  return experts;
}

std::vector<std::unique_ptr<Weight>> WeightLoader::LoadBlocks(const std::string& module,
                                                              int outputs, int inputs,
                                                              std::span<const RowBlock> blocks) {
  // A cache of float32 is for comparison with references, so then decoding rounds nothing either.
  const DType decoded = kv_dtype_ == DType::kFloat32 ? DType::kFloat32 : DType::kBFloat16;
  const StoredMatrix stored = source_.ClaimMatrix(module, outputs, inputs, WeightRole::kLayer);
  const Quantization quantization = stored.outline.encoding ? Quantization::kNone : quantization_;
  std::vector<std::unique_ptr<Weight>> weights;
  LendWhole(stored, quantization, [&](const HostMatrix& whole) {
    for (const RowBlock& block : blocks) {
      weights.push_back(CreateWeight(CutBlock(whole, block, decoded), {}, quantization, 1));
    }
  });
  return weights;
}

std::unique_ptr<HostTable> WeightLoader::OpenTable(const std::string& module,
                                                   const TableShape& shape) {
  std::unique_ptr<HostTable> table = source_.ClaimTable(module, shape);
  ObserveTable(*table);
  return table;
}

Vector WeightLoader::LoadVector(const std::string& name, int size, float offset,
                                const RowRanges& local) {
  return CreateVector(size, source_.ClaimFloats(name, {size}, offset), local, 1);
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

std::optional<CacheScales> WeightLoader::ReadCacheScales(const std::string& attention,
                                                         int kv_heads) const {
  if (kv_dtype_ != DType::kFloat8E4M3 && kv_dtype_ != DType::kFloat8E5M2) return std::nullopt;
  return source_.ReadCacheScales(attention, kv_heads);
}

Vector WeightLoader::MakeVector(std::span<const float> values, const RowRanges& local) {
  return CreateVector(
      Count(values), [&] { return std::vector(values.begin(), values.end()); }, local, 1);
}

std::unique_ptr<Weight> WeightLoader::CreateForRole(const StoredMatrix& matrix,
                                                    const RowRanges& local, WeightRole role) {
  return CreateWeight(matrix, local, QuantizationFor(role, quantization_),
                      role == WeightRole::kTable ? 0 : 1);
}

std::int64_t SizingLoader::bytes_per_token() const { return std::llround(bytes_per_token_); }

std::int64_t SizingLoader::expert_bytes_per_token() const {
  return std::llround(expert_bytes_per_token_);
}

std::unique_ptr<Weight> SizingLoader::CreateWeight(const StoredMatrix& matrix,
                                                   const RowRanges& local,
                                                   Quantization quantization, double share) {
  const HostMatrix outline = SelectRows(matrix, local).outline;
  Add(ops_.WeightBytes(outline, quantization), share);
  return std::make_unique<Placeholder>(outline.outputs, outline.inputs);
}

Vector SizingLoader::CreateVector(int size, const FloatReader& /*read*/, const RowRanges& local,
                                  double share) {
  const int count = CountRows(local, size);
  Add(count * std::int64_t{sizeof(float)}, share);
  return {.size = count};
}

void SizingLoader::Add(std::int64_t bytes, double share) {
  // Far beyond any machine. A config alone can ask for more than 64 bits hold.
  constexpr std::int64_t kMaxBytes = std::int64_t{1} << 60;
  bytes_ = std::min(bytes_ + bytes, kMaxBytes);
  bytes_per_token_ += static_cast<double>(bytes) * share;
  if (share == 0 || share == 1) return;
  expert_bytes_ = std::min(expert_bytes_ + bytes, kMaxBytes);
  expert_bytes_per_token_ += static_cast<double>(bytes) * share;
}

std::unique_ptr<Weight> DeviceLoader::CreateWeight(const StoredMatrix& matrix,
                                                   const RowRanges& local,
                                                   Quantization quantization, double /*share*/) {
  std::unique_ptr<Weight> weight;
  matrix.read([&](const HostMatrix& stored) {
    LendRows(stored, SelectRows(matrix, local).rows,
             [&](const HostMatrix& part) { weight = ops_.CreateWeight(part, quantization); });
    if (digest_ != nullptr) digest_->AddMatrix(stored, matrix.rows, quantization);
  });
  return weight;
}

Vector DeviceLoader::CreateVector(int size, const FloatReader& read, const RowRanges& local,
                                  double /*share*/) {
  const std::vector<float> values = read();
  Observe(std::as_bytes(std::span(values)));
  std::vector<float> kept;
  for (const auto [first, count] : local.empty() ? RowRanges{{0, size}} : local) {
    kept.insert(kept.end(), values.begin() + first, values.begin() + first + count);
  }
  Vector vector{ops_.Allocate(kept.size()), Count(kept)};
  ops_.Upload(kept, {vector.data.get(), 1, vector.size, vector.size});
  return vector;
}

void DeviceLoader::Observe(std::span<const std::byte> bytes) {
  if (digest_ != nullptr) digest_->AddWhole(bytes);
}

void DeviceLoader::LendWhole(const StoredMatrix& matrix, Quantization quantization,
                             const MatrixConsumer& create) {
  WeightDigest* const digest = std::exchange(digest_, nullptr);
  const std::shared_ptr<void> restore(nullptr, [&](void*) { digest_ = digest; });
  matrix.read([&](const HostMatrix& stored) {
    LendRows(stored, matrix.rows, create);
    if (digest != nullptr) digest->AddMatrix(stored, matrix.rows, quantization);
  });
}

void DeviceLoader::ObserveTable(const HostTable& table) {
  if (digest_ != nullptr) digest_->AddTable(table);
}

}  // namespace lockstep
