#include "ops/cuda/weights.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "base/float_mode.h"
#include "ops/cuda/mma_weights.h"
#include "ops/row_reader.h"

namespace lockstep::cuda {
namespace {

// The driver hands out pages of 2 MiB, and would waste much of them on a model's thousands of
// experts. So weights of these sizes share slabs, which grow with the model.
constexpr std::int64_t kLeastShared = std::int64_t{256} << 10;
constexpr std::int64_t kMostShared = std::int64_t{16} << 20;
constexpr std::int64_t kLargestSlab = std::int64_t{256} << 20;

Method MethodFor(const recipe::WeightFormat& format, bool narrow) {
  using enum Method;
  const bool short_runs = format.run < recipe::kBlock;
  switch (format.format) {
    case Format::kFloat32:
      return kFloat32;
    case Format::kFloat16:
      return kFloat16;
    case Format::kBFloat16:
      return kBFloat16;
    case Format::kFp8:
      return kFp8;
    case Format::kInt8:
      return !narrow ? kWideInt8 : short_runs ? kInt8InRunsOf16 : kInt8;
    case Format::kInt4:
      return !narrow ? kWideInt4 : short_runs ? kInt4InRunsOf16 : kInt4;
    case Format::kFp4:
      return !narrow ? kWideFp4 : short_runs ? kFp4InRunsOf16 : kFp4;
    case Format::kHadamard8:
      break;
  }
  return narrow ? kInt8 : kWideHadamard8;
}

// Where the parts of a weight start in its memory. The codes come first.
struct Offsets {
  Offsets(const WeightView& view, const HostMatrix& source) {
    const auto aligned = [](std::int64_t bytes) { return RoundUp<std::int64_t>(bytes, 256); };
    const std::int64_t groups = std::int64_t{view.tiles()} * view.tile_outputs() * view.groups;
    const bool ordered = source.encoding && source.encoding->has_input_order;
    scales = aligned(view.tiles() * view.tile_bits() / 8);
    zero_points = scales + aligned(groups * SizeOf(view.format.scale_type));
    input_order = zero_points + aligned(view.format.has_zero_points ? groups : 0);
    end = input_order + aligned(ordered ? std::int64_t{4} * view.inputs : 0);
  }

  std::int64_t scales;
  std::int64_t zero_points;
  std::int64_t input_order;
  std::int64_t end;
};

// Four codes, a byte each, as they lie in a word from the first one's bit on.
std::uint32_t JoinCodes(const WeightView& view, std::uint32_t bytes) {
  const Format format = view.format.format;
  if (BitsOf(format) == 8) return format == Format::kFp8 ? bytes : bytes ^ 0x80808080;
  if (format == Format::kInt4 && view.integers()) return bytes;
  const std::uint32_t pairs = (bytes | bytes >> 4) & 0x00FF00FF;
  return (pairs | pairs >> 8) & 0xFFFF;
}

// `image` starts as zeros.
void PlaceRow(const WeightView& view, const Offsets& offsets, const recipe::RowReader& row,
              int output, std::byte* image) {
  const std::uint8_t* const values = row.values().data();
  const int bits = BitsOf(view.format.format);
  if (bits > 8) {
    for (int input = 0; input < view.format.inputs; input += 128 / bits) {
      std::memcpy(image + view.BitOf(output, input) / 8, values + input * (bits / 8), 16);
    }
    return;
  }
  for (int input = 0; input < view.format.inputs; input += 4) {
    const std::int64_t bit = view.BitOf(output, input);
    std::uint32_t codes = 0;
    std::uint32_t word = 0;
    std::memcpy(&codes, values + input, 4);
    std::memcpy(&word, image + (bit >> 5) * 4, 4);
    word |= JoinCodes(view, codes) << (bit & 31);
    std::memcpy(image + (bit >> 5) * 4, &word, 4);
  }
  const int size = SizeOf(view.format.scale_type);
  for (int group = 0; group < view.groups; ++group) {
    const std::int64_t index = view.GroupIndex(output, group * view.format.group);
    std::memcpy(image + offsets.scales + index * size, &row.scales()[group * size], size);
    if (!view.format.has_zero_points) continue;
    image[offsets.zero_points + index] = static_cast<std::byte>(row.zero_points()[group]);
  }
}

}  // namespace

WeightPacker::WeightPacker(const Context& context, int threads)
    : launcher_(context.launcher),
      dtype_(context.dtype),
      tensor_cores_(context.uses_tensor_cores()),
      pool_(threads) {}

WeightView WeightPacker::Describe(const HostMatrix& source, Quantization quantization) const {
  const recipe::WeightFormat format = recipe::FormatFor(source, quantization);
  const bool narrow = dtype_ != DType::kFloat32;
  WeightView view{.format = format,
                  .method = MethodFor(format, narrow),
                  .narrows = narrow && format.format >= Format::kBFloat16,
                  .outputs = source.outputs,
                  .inputs = source.inputs,
                  .groups = format.format < Format::kFp8 ? 0 : CeilDiv(format.inputs, format.group),
                  .group_shift = std::countr_zero(static_cast<unsigned>(format.group))};
  view.steps = CeilDiv(format.inputs, view.step_inputs());
  return view;
}

std::int64_t WeightPacker::Bytes(const HostMatrix& source, Quantization quantization) const {
  if (tensor_cores_) return MmaLayout(source, quantization, dtype_).bytes();
  return Offsets(Describe(source, quantization), source).end;
}

std::unique_ptr<Weight> WeightPacker::Create(const HostMatrix& source, Quantization quantization) {
  const StandardFloatMode float_mode;
  if (!tensor_cores_) return CreatePortable(source, quantization);
  const MmaLayout layout(source, quantization, dtype_);
  DeviceMemory memory = Allocate(layout.bytes());
  launcher_.Upload(layout.Pack(pool_), memory.get());
  MmaWeightView view = layout.ViewAt(memory.get());
  view.order_id = OrderId(source);
  return std::make_unique<ViewedWeight<MmaWeightView>>(view, layout.bytes(), std::move(memory));
}

std::unique_ptr<Weight> WeightPacker::CreatePortable(const HostMatrix& source,
                                                     Quantization quantization) {
  WeightView view = Describe(source, quantization);
  const Offsets offsets(view, source);
  const std::vector<std::int32_t> order = recipe::ReadInputOrder(source);
  std::vector<std::byte> image(offsets.end);
  std::ranges::copy(std::as_bytes(std::span(order)), image.begin() + offsets.input_order);
  // A task takes whole tiles, since two outputs of one may share a byte.
  pool_.ParallelFor(CeilDiv(view.outputs, kWarp), [&](int task, int /*thread*/) {
    recipe::RowReader row(source, view.format, order);
    for (int output = task * kWarp; output < std::min(view.outputs, (task + 1) * kWarp); ++output) {
      row.Read(output);
      PlaceRow(view, offsets, row, output, image.data());
    }
  });

  DeviceMemory memory = Allocate(offsets.end);
  launcher_.Upload(image, memory.get());
  view.codes = reinterpret_cast<const std::uint8_t*>(memory.get());
  view.scales = view.codes + offsets.scales;
  if (view.format.has_zero_points) {
    view.zero_points = reinterpret_cast<const std::int8_t*>(view.codes + offsets.zero_points);
  }
  if (!order.empty()) {
    view.input_order = reinterpret_cast<const std::int32_t*>(view.codes + offsets.input_order);
  }
  return std::make_unique<ViewedWeight<WeightView>>(view, offsets.end, std::move(memory));
}

// GPTQ orders the inputs by their activations, so weights that read the same ones have one order.
// Those are loaded one after another.
int WeightPacker::OrderId(const HostMatrix& source) {
  std::vector<std::int32_t> order = recipe::ReadInputOrder(source);
  if (order.empty()) return 0;
  if (order != last_order_) ++last_order_id_;
  last_order_ = std::move(order);
  return last_order_id_;
}

DeviceMemory WeightPacker::Allocate(std::int64_t bytes) {
  if (bytes < kLeastShared || bytes > kMostShared) return launcher_.Allocate(bytes);
  if (bytes > slab_left_) {
    const std::int64_t size = std::clamp(shared_bytes_, bytes, kLargestSlab);
    slab_ = launcher_.Allocate(size);
    slab_left_ = size;
    shared_bytes_ += size;
  }
  slab_left_ -= bytes;
  return {slab_, slab_.get() + slab_left_};
}

}  // namespace lockstep::cuda
