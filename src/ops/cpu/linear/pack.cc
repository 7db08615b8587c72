#include "ops/cpu/linear/pack.h"

#include <algorithm>
#include <cstring>

#include "ops/row_reader.h"

namespace lockstep::cpu {
namespace {

constexpr int kWeightsPerTask = 1 << 17;

void FillCells(const Layout& layout, const std::uint8_t* codes, std::uint8_t* cells) {
  const bool nibbles = BitsOf(layout.format) == 4;
  const std::uint64_t flip =
      layout.format >= Format::kInt8 ? layout.tiling.int8_flip * 0x100000001U : 0;
  for (int i = 0, inputs = layout.inputs; i < inputs; i += 8) {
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

}  // namespace

void Pack(ThreadPool& pool, const HostMatrix& source, const recipe::Quantizers& quantizers,
          PackedWeight& weight) {
  const Layout& layout = weight.layout();
  const int rows = RoundUp(CeilDiv(kWeightsPerTask, source.inputs), layout.tiling.outputs);
  pool.ParallelFor(CeilDiv(source.outputs, rows), [&](int task, int /*thread*/) {
    recipe::RowReader reader(source, layout, weight.input_order(), quantizers);
    StoredRow row;
    row.Reset(layout);
    const int end = std::min(source.outputs, (task + 1) * rows);
    for (int output = task * rows; output < end; ++output) {
      reader.Read(output);
      if (layout.format < Format::kFp8) {
        std::ranges::copy(reader.values(), row.cells.begin());
      } else {
        FillCells(layout, reader.values().data(), row.cells.data());
        std::ranges::copy(reader.scales(), row.scales.begin());
        std::ranges::copy(reader.zero_points(), row.zero_points.begin());
      }
      weight.Write(output, row);
    }
  });
}

}  // namespace lockstep::cpu
