#include "parallel/nccl_communicator.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>
#include <vector>

#include "base/error.h"
#include "base/ids.h"
#include "parallel/exchange.h"
#include "parallel/nccl_peers.h"

namespace lockstep {
namespace {

// The rows for which an exchange has room. In a step that is short enough to be replayed, this is a
// power of two, so that steps recur.
int RoomRows(const SplitMatrix& split) {
  constexpr int kMostPaddedRows = 512;
  const int most = std::max(split.matrix.rows, split.most_rows);
  if (most == 0 || most > kMostPaddedRows) return split.matrix.rows;
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(most)));
}

// The size of one exchange's buffer: a thousandth of the smallest GPU, up to 64 MiB.
std::int64_t AgreeOnWaveBytes(const Ops& ops, const RankGroup& ranks) {
  std::int64_t bytes = std::int64_t{64} << 20;
  for (const auto& [total] : Exchange(ranks, std::array{ops.Memory().total})) {
    bytes = std::min(bytes, total / 1024);
  }
  return bytes;
}

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(cuda::CudaOps& ops, int ranks, std::int64_t wave_bytes)
      : ops_(ops), wave_bytes_(wave_bytes), parcels_(ranks) {}

  // In waves of rows, so that the buffer stays within the memory plan.
  void AllGather(std::span<const SplitMatrix> matrices) override {
    std::int64_t longest = 0;
    for (int rank = 0; rank < Count(parcels_); ++rank) {
      std::int64_t bytes = 0;
      for (const SplitMatrix& split : matrices) {
        const std::int64_t cols = split.bounds[rank + 1] - split.bounds[rank];
        bytes += RoomRows(split) * cols * SizeOf(split.matrix.dtype);
      }
      longest = std::max(longest, bytes);
    }
    const std::int64_t waves = CeilDiv(longest * Count(parcels_), wave_bytes_);
    for (std::int64_t wave = 0; wave < waves; ++wave) GatherWave(matrices, wave, waves);
  }

 private:
  void GatherWave(std::span<const SplitMatrix> matrices, std::int64_t wave, std::int64_t waves) {
    for (cuda::Parcels& of_rank : parcels_) of_rank.clear();
    for (const SplitMatrix& split : matrices) {
      const auto begin = static_cast<int>(RoomRows(split) * wave / waves);
      const auto end = static_cast<int>(RoomRows(split) * (wave + 1) / waves);
      if (begin == end) continue;
      const int first = std::min(begin, split.matrix.rows);
      const Matrix rows = split.matrix.Rows(first, std::min(end, split.matrix.rows) - first);
      for (int rank = 0; rank < Count(parcels_); ++rank) {
        const int cols = split.bounds[rank + 1] - split.bounds[rank];
        if (cols > 0) parcels_[rank].push_back({rows.Cols(split.bounds[rank], cols), end - begin});
      }
    }
    ops_.Exchange(parcels_);
  }

  cuda::CudaOps& ops_;
  std::int64_t wave_bytes_;
  std::vector<cuda::Parcels> parcels_;  // Of each rank.
};

void TryExchange(Ops& ops, Communicator& communicator, const RankGroup& ranks) {
  std::vector<int> bounds(ranks.size + 1);
  std::iota(bounds.begin(), bounds.end(), 0);
  std::vector<float> values(ranks.size, static_cast<float>(ranks.rank));
  const Buffer buffer = ops.Allocate(values.size());
  const Matrix row{buffer.get(), 1, ranks.size, ranks.size};
  ops.Upload(values, row);
  communicator.AllGather(std::array{SplitMatrix{row, bounds}});
  ops.Download(row, values);
  if (std::ranges::equal(values, std::span(bounds).first(ranks.size))) return;
  throw ConfigError(
      "{} failed its self-check: NCCL delivered wrong numbers. Try NCCL_P2P_DISABLE=1.",
      ops.Description());
}

}  // namespace

std::unique_ptr<Communicator> ConnectNccl(cuda::CudaOps& ops, const RankGroup& ranks) {
  const std::int64_t wave_bytes = AgreeOnWaveBytes(ops, ranks);
  ops.Select();
  ops.Join(JoinNcclPeers(ranks), wave_bytes);
  auto communicator = std::make_unique<NcclCommunicator>(ops, ranks.size, wave_bytes);
  TryExchange(ops, *communicator, ranks);
  return communicator;
}

}  // namespace lockstep
