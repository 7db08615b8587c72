#pragma once

#include <cstdint>

#include "base/ids.h"
#include "ops/cuda/kernels/kernel.h"
#include "ops/weight_format.h"

namespace lockstep::cuda {

// How a kernel turns what is stored into the 16-bit floats of an `mma`. Codes are scaled in
// float32, except that kPaired* scale two at once in 16 bits. Those are only for types of scale
// with which that gives the same bits.
enum class MmaMethod { kPlain, kFp8, kInt8, kInt4, kFp4, kPairedInt4, kPairedFp4 };
inline constexpr int kMmaMethods = 7;

constexpr int BitsOf(MmaMethod method) {
  if (method == MmaMethod::kPlain) return 16;
  return method < MmaMethod::kInt4 ? 8 : 4;
}

// One `mma` takes a step of inputs, for a tile of outputs and kMmaRows rows.
inline constexpr int kMmaOutputs = 16;
inline constexpr int kMmaRows = 8;
inline constexpr int kMmaInputs = 16;
inline constexpr int kChunkSteps = 4;
inline constexpr int kChunkInputs = kChunkSteps * kMmaInputs;

// The codes of one chunk.
constexpr int CodeBytesOf(MmaMethod method) {
  return kMmaOutputs * kChunkInputs * BitsOf(method) / 8;
}

// What a lane loads at once: its codes for two steps, or for one if they have 16 bits.
constexpr int PieceBytesOf(MmaMethod method) { return BitsOf(method) == 4 ? 8 : 16; }

// A weight on the device, for float tensor cores. It is a run of tiles, and a tile is a run of
// chunks, so that a warp reads memory straight through. A chunk has
//
//   [a piece for each lane] [again] ... [scales] [zero points]
//
// The pieces hold each lane's part of the operand A of each step, in the order of its registers.
// Scales and zero points are [group, lane / 4, 2]. A group that is longer than a chunk repeats
// them.
struct MmaWeightView {
  recipe::WeightFormat format;
  MmaMethod method{};
  int outputs = 0;
  int inputs = 0;
  int chunks = 0;  // In a tile.
  int chunk_bytes = 0;
  int group_shift = 0;        // A step's group in its chunk is step >> group_shift.
  int zero_points_start = 0;  // In a chunk.
  int order_id = 0;  // Weights with the same id have the same order of inputs. 0 is for none.
  const std::uint8_t* data = nullptr;
  const std::int32_t* input_order = nullptr;  // Optional.

  constexpr int tiles() const { return CeilDiv(outputs, +kMmaOutputs); }
  constexpr std::int64_t tile_bytes() const { return std::int64_t{chunks} * chunk_bytes; }

  constexpr std::int64_t ChunkStart(int output, int input) const {
    return output / kMmaOutputs * tile_bytes() + input / kChunkInputs * chunk_bytes;
  }

  // Where a code starts in its chunk. Two 4-bit codes of one register lie 16 bits apart.
  constexpr int BitOf(int output, int input) const {
    const int bits = BitsOf(method);
    const int lane = output % 8 * 4 + input / 2 % 4;
    const int step = input % kChunkInputs / kMmaInputs;
    const int pair = input / 8 % 2 * 2 + output / 8 % 2;
    const int bit =
        step * 8 * bits + (bits == 4 ? pair * 4 + input % 2 * 16 : (2 * pair + input % 2) * bits);
    const int piece = 8 * PieceBytesOf(method);
    return (bit / piece * kWarp + lane) * piece + bit % piece;
  }

  // Of a scale and a zero point, among those of their chunk.
  constexpr int GroupIndex(int output, int input) const {
    const int group = input % kChunkInputs / kMmaInputs >> group_shift;
    return group * kMmaOutputs + output % 8 * 2 + output / 8 % 2;
  }
};

// A thread takes one input; blocks in x are rows.
struct MmaEmbedArgs {
  MmaWeightView table;
  DType dtype;
  const TokenId* tokens;
  int rows;
  View out;
};

extern const Kernel<MmaEmbedArgs> kEmbedRounded;

}  // namespace lockstep::cuda
