#include "ops/cuda/exchanger.h"

#include <algorithm>
#include <vector>

#include "base/ids.h"
#include "ops/cuda/rows.h"

namespace lockstep::cuda {
namespace {

constexpr std::int64_t kParcelAlignment = 16;

std::int64_t RoomBytes(const Parcel& parcel) {
  const std::int64_t elements = std::int64_t{parcel.room_rows} * parcel.matrix.cols;
  return RoundUp<std::int64_t>(elements * SizeOf(parcel.matrix.dtype), kParcelAlignment);
}

}  // namespace

// NCCL chooses an algorithm by size, and each connects and allocates when it is first used.
void Exchanger::WarmUp(std::int64_t most_bytes) {
  const std::int64_t share = most_bytes / launcher_.team().size() / kParcelAlignment;
  std::byte* const buffer = Buffer(most_bytes);
  for (std::int64_t units = share; units > 0; units /= 2) {
    launcher_.AddGather(buffer, units * kParcelAlignment);
  }
  launcher_.SkipGraph();
  launcher_.Finish();
}

// Each rank's parcels lie end to end, in a share as long as the longest rank's.
void Exchanger::Exchange(std::span<const Parcels> parcels) {
  std::int64_t share = 0;
  int most_rows = 0;
  for (const Parcels& of_rank : parcels) {
    std::int64_t bytes = 0;
    for (const Parcel& parcel : of_rank) {
      bytes += RoomBytes(parcel);
      most_rows = std::max(most_rows, parcel.room_rows);
    }
    share = std::max(share, bytes);
  }
  if (share == 0) return;
  std::byte* const buffer = Buffer(share * Count(parcels));

  const int rank = launcher_.team().rank();
  std::vector<CopyArgs> sent;
  std::vector<CopyArgs> received;
  for (int owner = 0; owner < Count(parcels); ++owner) {
    std::byte* next = buffer + owner * share;
    for (const Parcel& parcel : parcels[owner]) {
      const Matrix& part = parcel.matrix;
      const TypedView packed{next, part.cols, part.dtype};
      if (owner == rank) sent.push_back({TypedViewOf(part), packed, part.rows, part.cols});
      if (owner != rank) received.push_back({packed, TypedViewOf(part), part.rows, part.cols});
      next += RoomBytes(parcel);
    }
  }
  CopyAll(launcher_, sent, most_rows);
  launcher_.AddGather(buffer, share);
  CopyAll(launcher_, received, most_rows);
}

std::byte* Exchanger::Buffer(std::int64_t bytes) {
  std::byte* buffer = nullptr;
  space_.Divide([&](Workspace& space) { buffer = space.Take<std::byte>(bytes); });
  return buffer;
}

}  // namespace lockstep::cuda
