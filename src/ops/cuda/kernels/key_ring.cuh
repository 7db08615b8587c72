#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/cuda/kernels/device.cuh"
#include "ops/cuda/kernels/mma_attention.h"
#include "ops/cuda/kernels/tiles.cuh"
#include "ops/online_softmax.h"

namespace lockstep::cuda {

// What a kernel is compiled for. Those with parts of 128 have no register to spare, so none of them
// has both ways to fetch keys.
enum class TileForm {
  kSmall,   // Heads of up to 64 dimensions, whose keys may be chosen.
  kWhole,   // Heads that are one part of 128.
  kWide,    // Heads of several parts.
  kChosen,  // Heads of one part of 128 or more, whose keys are chosen.
};

// Brings a task's keys and values from the paged cache to shared memory, as 16-bit factors. A tile
// comes in pieces of [64 positions, one part's width]: each part of its keys, then the block's part
// of its values. Three pieces are in flight while one is used. What lies outside the task's keys is
// not read, and comes as zeros.
template <DType kType, TileForm kForm>
class KeyRing {
 public:
  static constexpr int kWidth = kForm == TileForm::kSmall ? 64 : 128;
  static constexpr bool kOnePart = kForm == TileForm::kSmall || kForm == TileForm::kWhole;
  // The padding puts the rows of a matrix in different banks.
  static constexpr int kRowBytes = 2 * kWidth + kVectorBytes;
  static constexpr int kPieceBytes = online_softmax::kTileKeys * kRowBytes;
  static constexpr int kSlots = 4;
  static constexpr int kBytes = kSlots * kPieceBytes;

  __device__ KeyRing(const TileArgs& a, const AttentionTask& task, int head, int part)
      : a_(a),
        task_(task),
        cache_(a.cache),
        dtype_(a.dtype),
        keys_(task.keys),
        head_(head),
        part_(part),
        next_(keys_.begin / online_softmax::kTileKeys * Pieces()) {
#pragma unroll 1
    for (int ahead = 0; ahead < kSlots - 1; ++ahead) Fetch(next_ + ahead);
  }

  // The whole block calls it. The piece is valid until the next call.
  __device__ __forceinline__ const std::byte* Next() {
    ptx::WaitForCopies<kSlots - 2>();
    if (HasBytes()) Widen(next_);
    __syncthreads();
    Fetch(next_ + kSlots - 1);
    return Slot(next_++);
  }

 private:
  // A warp copies these rows of each piece. Unless keys are chosen, they lie in one block of the
  // cache.
  static constexpr int kWarpRows = online_softmax::kTileKeys / kHeadWarps;

  __device__ static std::byte* Slot(unsigned piece) {
    return &Shared<std::byte>() + piece % kSlots * kPieceBytes;
  }

  // Where a lane's first vector of numbers of kSize bytes goes. One of FP8 gets room to widen.
  template <int kSize>
  struct Share {
    static constexpr int kVectors = kWidth * kSize / kVectorBytes;  // Of a row.
    static constexpr int kRowStep = kWarp / kVectors;

    int row = static_cast<int>(threadIdx.x / kVectors);
    int vector = static_cast<int>(threadIdx.x % kVectors);

    __device__ std::byte* In(std::byte* slot) const {
      return slot + (Thread().y * kWarpRows + row) * kRowBytes +
             vector * (2 * kVectorBytes / kSize);
    }
  };

  __device__ int BlockAt(int index) const { return __ldg(a_.tables + (task_.table + index)); }

  // Of a tile.
  __device__ unsigned Pieces() const { return (kOnePart ? 1 : PartsOf(cache_.head_dim)) + 1; }

  __device__ bool HasBytes() const { return kType == DType::kFloat16 && dtype_ != kType; }

  __device__ __forceinline__ void Fetch(unsigned piece) {
    const int tile_start = static_cast<int>(piece / Pieces()) * online_softmax::kTileKeys;
    if (tile_start < keys_.end) {
      const int first = tile_start + Thread().y * kWarpRows;
      HasBytes() ? Copy<1>(piece, first) : Copy<2>(piece, first);
    }
    ptx::CommitCopies();
  }

  template <int kSize>
  __device__ __forceinline__ void Copy(unsigned piece, int first) {
    const Share<kSize> share;
    const bool value = piece % Pieces() == Pieces() - 1;
    const int part = value ? part_ : static_cast<int>(piece % Pieces());
    const int vector = part * share.kVectors + share.vector;
    if (kForm == TileForm::kChosen || (kForm == TileForm::kSmall && a_.chosen.skipped != nullptr)) {
      return Gather(share, piece, first, value, vector);
    }
    const bool wanted =
        vector < cache_.vectors && first < keys_.end && first + kWarpRows > keys_.begin;
    const int index = static_cast<int>(static_cast<unsigned>(first) / cache_.block_size);
    const std::byte* const from = cache_.Row(wanted ? BlockAt(index) : 0, head_, value,
                                             first - index * cache_.block_size + share.row) +
                                  (wanted ? vector * kVectorBytes : 0);
    // A row before the keys wraps around, to beyond their count.
    const unsigned offset = first + share.row - keys_.begin;
    const unsigned count = wanted ? keys_.end - keys_.begin : 0;
#pragma unroll
    for (int row = 0; row < kWarpRows; row += share.kRowStep) {
      ptx::CopyAsync(share.In(Slot(piece)) + row * kRowBytes,
                     from + row * cache_.vectors * kVectorBytes,
                     offset + row < count ? kVectorBytes : 0);
    }
  }

  // Each of the first lanes looks up one of the warp's rows for all.
  template <int kSize>
  __device__ __forceinline__ void Gather(const Share<kSize>& share, unsigned piece, int first,
                                         bool value, int vector) {
    const int place = first + Thread().x;
    std::int64_t own = -1;
    if (Thread().x < kWarpRows && place >= keys_.begin && place < keys_.end) {
      const int position = a_.chosen.PositionAt(a_.sight, task_.first_row, place);
      const int index = position / cache_.block_size;
      own = cache_.Row(BlockAt(index), head_, value, position - index * cache_.block_size) -
            cache_.data;
    }
#pragma unroll 1
    for (int row = 0; row < kWarpRows; row += share.kRowStep) {
      const std::int64_t offset = __shfl_sync(kWholeWarp, own, share.row + row);
      const bool wanted = offset >= 0 && vector < cache_.vectors;
      ptx::CopyAsync(share.In(Slot(piece)) + row * kRowBytes,
                     cache_.data + (wanted ? offset + vector * kVectorBytes : 0),
                     wanted ? kVectorBytes : 0);
    }
  }

  // Each thread widens what it has copied itself, so this needs no barrier of its own.
  __device__ __forceinline__ void Widen(unsigned piece) {
    const Share<1> share;
#pragma unroll
    for (int row = 0; row < kWarpRows; row += share.kRowStep) {
      auto* const at = reinterpret_cast<uint4*>(share.In(Slot(piece)) + row * kRowBytes);
      const uint4 codes = at[0];
      at[0] = {Halves(codes.x, 0), Halves(codes.x, 1), Halves(codes.y, 0), Halves(codes.y, 1)};
      at[1] = {Halves(codes.z, 0), Halves(codes.z, 1), Halves(codes.w, 0), Halves(codes.w, 1)};
    }
  }

  __device__ std::uint32_t Halves(std::uint32_t codes, int i) const {
    return WidenBytePair(dtype_, codes, i);
  }

  // What is needed only once for a piece stays in memory, since the kernel has no register to
  // spare.
  const TileArgs& a_;
  const AttentionTask& task_;
  const CacheView& cache_;
  DType dtype_;
  KeyRange keys_;
  int head_;
  int part_;
  unsigned next_;  // Pieces are counted from the sequence's first position.
};

}  // namespace lockstep::cuda
