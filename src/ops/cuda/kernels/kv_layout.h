#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/cuda/kernels/kernel.h"
#include "ops/key_choice.h"

// Where keys and values lie on the device, and which of them a query sees.
namespace lockstep::cuda {

inline constexpr int kTilePositions = 16;
inline constexpr int kVectorBytes = 16;
inline constexpr int kMostDraftRows = 32;  // Enough for any draft.

// One layer of the cache, which is [block, layer, head]. A key or a value is some vectors of 16
// bytes, and zeros fill its last one. A cache of latents has only the keys.
struct CacheView {
  std::byte* data;
  std::int64_t block_bytes;
  int block_size;
  int kv_heads;
  int head_dim;
  int value_dim;  // Less than `head_dim` only for a latent.
  int vectors;    // Of a head.
  int dims;       // The numbers in them.

  constexpr bool latent() const { return value_dim < head_dim; }
  constexpr int halves() const { return latent() ? 1 : 2; }

  // The portable kernels divide a head's share of a block into tiles. A tile has the keys of 16
  // positions, as [vector, position], then their values, as [position, vector].
  constexpr int tile_bytes() const { return halves() * kTilePositions * vectors * kVectorBytes; }
  constexpr std::byte* Tile(int block, int head, int slot) const {
    const std::int64_t tile = (head * block_size + slot) / kTilePositions;
    return data + block * block_bytes + tile * tile_bytes();
  }

  // For tensor cores it has all keys, then all values, both as [position, vector].
  constexpr std::byte* Row(int block, int head, bool value, int slot) const {
    const std::int64_t row = (latent() ? head : 2 * head + (value ? 1 : 0)) * block_size + slot;
    return data + block * block_bytes + row * (vectors * kVectorBytes);
  }
};

struct CacheSlot {
  int block;
  int slot;
};

struct KeyRange {
  int begin;
  int end;
};

// All of an AttentionSpec and a model that decides which queries see which keys.
struct Sight {
  int group;   // Query heads for each KV head.
  int window;  // Or the largest int.
  bool causal;
  KeyChoice choice;  // Its first position holds without an indexer too.

  bool operator==(const Sight&) const = default;

  // Returns the keys of one of the `rows` of a span that begins at position `start`.
  constexpr KeyRange KeysOf(int start, int rows, int row) const {
    const int next = start + row + 1;
    const int first = choice.first_position;
    return {next - first > window ? next - window : first, causal ? next : start + rows};
  }
};

// What an indexer has chosen for each row of a batch. Both are null if there is none.
struct ChosenKeys {
  const int* skipped = nullptr;
  View groups;

  constexpr int PositionAt(const Sight& sight, int row, int place) const {
    if (skipped == nullptr) return place;
    return sight.choice.PositionAt(place, skipped[row], groups.Row(row));
  }
};

}  // namespace lockstep::cuda
