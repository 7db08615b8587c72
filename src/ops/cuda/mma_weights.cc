#include "ops/cuda/mma_weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <span>

#include "ops/tensor_core_weights.h"

namespace lockstep::cuda {
namespace {

static_assert(kChunkInputs == recipe::kChunk);

MmaMethod MmaMethodFor(const recipe::WeightFormat& format, DType dtype) {
  using enum MmaMethod;
  using recipe::Format;
  const bool bfloat16 = dtype == DType::kBFloat16;
  const ScaleType scales = format.scale_type;
  if (format.format == Format::kInt4) {
    return scales == ScaleType::kFloat16 || (bfloat16 && scales == ScaleType::kBFloat16)
               ? kPairedInt4
               : kInt4;
  }
  if (format.format == Format::kFp4) {
    // The factor halves the scale, since codes count in halves. Any other would make it inexact.
    return bfloat16 && scales == ScaleType::kE8M0 && format.scale_factor == 0.5F ? kPairedFp4
                                                                                 : kFp4;
  }
  if (format.format == Format::kInt8) return kInt8;
  return format.format == Format::kFp8 ? kFp8 : kPlain;
}

// `image` starts as zeros. Two neighbouring inputs always share a word.
void PlaceCodes(const MmaWeightView& view, std::span<const std::uint16_t> codes, int output,
                std::byte* image) {
  std::array<int, kChunkInputs / 2> bits;
  for (int pair = 0; pair < Count(bits); ++pair) bits[pair] = view.BitOf(output, 2 * pair);
  const int gap = view.BitOf(output, 1) - bits[0];
  const std::uint16_t* next = codes.data();
  for (int first = 0; first < view.format.inputs; first += kChunkInputs) {
    std::byte* const chunk = image + view.ChunkStart(output, first);
    for (const int bit : bits) {
      std::uint32_t word = 0;
      std::memcpy(&word, chunk + (bit >> 5) * 4, 4);
      word |= (next[0] | std::uint32_t{next[1]} << gap) << (bit & 31);
      std::memcpy(chunk + (bit >> 5) * 4, &word, 4);
      next += 2;
    }
  }
}

void PlaceGroups(const MmaWeightView& view, const recipe::TensorCoreRowReader& row, int output,
                 std::byte* image) {
  const int size = SizeOf(view.format.scale_type);
  for (int input = 0; input < view.format.inputs; input += kMmaInputs << view.group_shift) {
    std::byte* const chunk = image + view.ChunkStart(output, input);
    const int index = view.GroupIndex(output, input);
    const int group = input / view.format.group;
    std::memcpy(chunk + CodeBytesOf(view.method) + index * size, &row.scales()[group], size);
    if (!view.format.has_zero_points) continue;
    chunk[view.zero_points_start + index] = static_cast<std::byte>(row.zero_points()[group]);
  }
}

}  // namespace

MmaLayout::MmaLayout(const HostMatrix& source, Quantization quantization, DType dtype)
    : source_(source), dtype_(dtype) {
  const recipe::WeightFormat format = recipe::TensorCoreFormatFor(source, quantization, dtype);
  const MmaMethod method = MmaMethodFor(format, dtype);
  const int group_steps = std::min(format.group, kChunkInputs) / kMmaInputs;
  const int scales = method == MmaMethod::kPlain ? 0 : kChunkSteps / group_steps * kMmaOutputs;
  const int zero_points_start = CodeBytesOf(method) + scales * SizeOf(format.scale_type);
  view_ = {.format = format,
           .method = method,
           .outputs = source.outputs,
           .inputs = source.inputs,
           .chunks = format.inputs / kChunkInputs,
           .chunk_bytes = zero_points_start + (format.has_zero_points ? scales : 0),
           .group_shift = std::countr_zero(static_cast<unsigned>(group_steps)),
           .zero_points_start = zero_points_start};
}

// Weights that share a slab start on a line of the cache.
std::int64_t MmaLayout::bytes() const {
  return RoundUp<std::int64_t>(order_start() + (ordered() ? 4 * view_.inputs : 0), 256);
}

std::vector<std::byte> MmaLayout::Pack(ThreadPool& pool) const {
  const std::vector<std::int32_t> order = recipe::ReadInputOrder(source_);
  std::vector<std::byte> image(bytes());
  std::ranges::copy(std::as_bytes(std::span(order)), image.begin() + order_start());
  // A task takes a whole tile, since two outputs of one may share a byte.
  pool.ParallelFor(view_.tiles(), [&](int tile, int /*thread*/) {
    recipe::TensorCoreRowReader row(source_, view_.format, dtype_, order);
    const int end = std::min(view_.outputs, (tile + 1) * kMmaOutputs);
    for (int output = tile * kMmaOutputs; output < end; ++output) {
      row.Read(output);
      PlaceCodes(view_, row.values(), output, image.data());
      if (view_.method != MmaMethod::kPlain) PlaceGroups(view_, row, output, image.data());
    }
  });
  return image;
}

MmaWeightView MmaLayout::ViewAt(const std::byte* memory) const {
  MmaWeightView view = view_;
  view.data = reinterpret_cast<const std::uint8_t*>(memory);
  if (ordered()) view.input_order = reinterpret_cast<const std::int32_t*>(memory + order_start());
  return view;
}

}  // namespace lockstep::cuda
