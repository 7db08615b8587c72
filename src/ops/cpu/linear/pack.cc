#include "ops/cpu/linear/pack.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <vector>

#include "ops/cpu/linear/quantize.h"
#include "ops/cpu/linear/rounding.h"

namespace lockstep::cpu {
namespace {

constexpr int kWeightsPerTask = 1 << 17;

// out[i] = map(in[i]) for a multiple of kBlock elements. The copies let the compiler use vectors
// without knowing about alignment or overlap.
template <typename In, typename Map>
void MapElements(const void* in, int count, void* out, Map map) {
  using Out = decltype(map(In{}));
  constexpr int kLanes = 8;
  for (int first = 0; first < count; first += kLanes) {
    std::array<In, kLanes> from;
    std::array<Out, kLanes> to;
    std::memcpy(from.data(), static_cast<const std::byte*>(in) + first * sizeof(In), sizeof from);
    for (int i = 0; i < kLanes; ++i) to[i] = map(from[i]);
    std::memcpy(static_cast<std::byte*>(out) + first * sizeof(Out), to.data(), sizeof to);
  }
}

// Turns rows of a source into rows of a weight. One for each task.
class RowPacker {
 public:
  RowPacker(const HostMatrix& source, PackedWeight& weight)
      : source_(source), weight_(weight), layout_(weight.layout()) {
    row_.Reset(layout_);
    if (layout_.format < Format::kFp8) return;
    codes_.resize(layout_.inputs);
    if (source.encoding) return;
    floats_.resize(layout_.inputs);
    words_.resize(layout_.inputs);
  }

  void Pack(int output) {
    if (layout_.format < Format::kFp8) {
      CopyFloats(output);
    } else {
      if (source_.encoding) {
        CopyCodes(output);
        CopyScales(output);
      } else {
        Widen(output);
        Quantize();
      }
      FillCells();
    }
    weight_.Write(output, row_);
  }

 private:
  void CopyRow(int output, void* out) const {
    const std::size_t bytes = static_cast<std::size_t>(source_.inputs) * SizeOf(source_.dtype);
    std::memcpy(out, source_.data + output * bytes, bytes);
  }

  void CopyFloats(int output) {
    CopyRow(output, row_.cells.data());
    if (layout_.format != Format::kBFloat16) return;
    MapElements<std::int16_t>(
        row_.cells.data(), layout_.inputs, row_.cells.data(), [](std::int16_t bits) {
          return static_cast<std::int16_t>((bits & 0x7FFF) < (kSmallestBFloat16 >> 16) ? 0 : bits);
        });
  }

  void Widen(int output) {
    if (source_.dtype == DType::kFloat32) return CopyRow(output, floats_.data());
    CopyRow(output, words_.data());
    if (source_.dtype == DType::kFloat16) {
      std::ranges::transform(words_, floats_.begin(), Float16ToFloat);
    } else {
      MapElements<std::uint16_t>(words_.data(), layout_.inputs, floats_.data(),
                                 [](std::uint16_t bits) { return BFloat16ToFloat(bits); });
    }
  }

  void Quantize() {
    for (int first = 0, group = 0; first < layout_.inputs; first += layout_.group, ++group) {
      const auto weights =
          std::span(floats_).subspan(first, std::min(layout_.group, layout_.inputs - first));
      std::uint16_t scale = 0;
      if (layout_.format == Format::kInt8) {
        scale = QuantizeToInt8(weights.first<kBlock>(), &codes_[first]);
      } else if (layout_.format == Format::kInt4) {
        scale = QuantizeToInt4(weights.first<kBlock>(), &codes_[first]);
      } else {
        scale = QuantizeToFp8(weights, &codes_[first]);
      }
      std::memcpy(&row_.scales[group * sizeof scale], &scale, sizeof scale);
    }
  }

  void CopyCodes(int output) {
    const int inputs = source_.inputs;
    const bool nibbles = BitsOf(layout_.format) == 4;
    const std::ptrdiff_t row_bytes = nibbles ? CeilDiv(inputs, 2) : inputs;
    const auto* from = reinterpret_cast<const std::uint8_t*>(source_.data) + output * row_bytes;
    const auto code = [=](int i) { return nibbles ? from[i / 2] >> i % 2 * 4 & 15 : from[i]; };
    if (!weight_.input_order().empty()) {
      std::ranges::transform(weight_.input_order(), codes_.begin(), code);
    } else if (nibbles) {
      const int whole = inputs / (2 * kBlock) * kBlock;
      MapElements<std::uint8_t>(from, whole, codes_.data(), [](std::uint8_t pair) {
        return static_cast<std::uint16_t>((pair | pair << 4) & 0x0F0F);
      });
      for (int i = 2 * whole; i < inputs; ++i) codes_[i] = code(i);
    } else {
      std::copy_n(from, inputs, codes_.begin());
    }
  }

  void CopyScales(int output) {
    const Encoding& encoding = *source_.encoding;
    const int size = SizeOf(layout_.scale_type);
    const int block = std::min(encoding.group_inputs, source_.inputs);
    const std::ptrdiff_t row =
        std::ptrdiff_t{output / encoding.group_outputs} * CeilDiv(source_.inputs, block);
    const int middle = layout_.format == Format::kInt8 ? 128 : 8;
    for (int first = 0, group = 0; first < source_.inputs; first += layout_.group, ++group) {
      const std::ptrdiff_t index = row + first / block;
      std::memcpy(&row_.scales[group * size], encoding.scales + index * size, size);
      if (encoding.has_zero_points) {
        row_.zero_points[group] = static_cast<std::int8_t>(encoding.zero_points[index] - middle);
      }
      // Kernels read E4M3's NaN as a number, so the scale carries it. All ones is every type's NaN.
      if (layout_.format == Format::kFp8 && HasNan(first)) {
        std::memset(&row_.scales[group * size], 0xFF, size);
      }
    }
  }

  bool HasNan(int first) const {
    const int count = std::min(layout_.group, source_.inputs - first);
    return std::memchr(&codes_[first], 0x7F, count) != nullptr ||
           std::memchr(&codes_[first], 0xFF, count) != nullptr;
  }

  void FillCells() {
    std::uint8_t* cells = row_.cells.data();
    const std::uint8_t* codes = codes_.data();
    const bool nibbles = BitsOf(layout_.format) == 4;
    const std::uint64_t flip =
        layout_.format == Format::kInt8 ? layout_.tiling.int8_flip * 0x100000001U : 0;
    for (int i = 0, inputs = layout_.inputs; i < inputs; i += 8) {
      std::uint64_t eight = 0;
      std::memcpy(&eight, codes + i, 8);
      if (nibbles) {
        const auto cell =
            static_cast<std::uint32_t>((eight & 0x0F0F0F0F) | (eight >> 28 & 0xF0F0F0F0));
        std::memcpy(cells + i / 2, &cell, 4);
      } else {
        eight ^= flip;
        std::memcpy(cells + i, &eight, 8);
      }
    }
  }

  const HostMatrix& source_;
  PackedWeight& weight_;
  const Layout& layout_;
  std::vector<std::uint16_t> words_;
  std::vector<float> floats_;
  std::vector<std::uint8_t> codes_;  // A byte for each.
  StoredRow row_;
};

}  // namespace

void Pack(ThreadPool& pool, const HostMatrix& source, PackedWeight& weight) {
  const int rows = RoundUp(CeilDiv(kWeightsPerTask, source.inputs), weight.layout().tiling.outputs);
  pool.ParallelFor(CeilDiv(source.outputs, rows), [&](int task, int /*thread*/) {
    RowPacker packer(source, weight);
    const int end = std::min(source.outputs, (task + 1) * rows);
    for (int output = task * rows; output < end; ++output) packer.Pack(output);
  });
}

}  // namespace lockstep::cpu
