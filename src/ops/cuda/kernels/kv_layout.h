#pragma once

#include <cstddef>
#include <cstdint>

// Where keys and values lie on the device, and which of them a query sees.
namespace lockstep::cuda {

inline constexpr int kTilePositions = 16;
inline constexpr int kVectorBytes = 16;

// One layer of the cache, which is [block, layer, head]. A key or a value is some vectors of 16
// bytes, and zeros fill its last one.
struct CacheView {
  std::byte* data;
  std::int64_t block_bytes;
  int block_size;
  int kv_heads;
  int head_dim;
  int vectors;  // Of a head.
  int dims;     // The numbers in them.

  // The portable kernels divide a head's share of a block into tiles. A tile has the keys of 16
  // positions, as [vector, position], then their values, as [position, vector].
  constexpr int tile_bytes() const { return 2 * kTilePositions * vectors * kVectorBytes; }
  constexpr std::byte* Tile(int block, int head, int slot) const {
    const std::int64_t tile = (head * block_size + slot) / kTilePositions;
    return data + block * block_bytes + tile * tile_bytes();
  }

  // For tensor cores it has all keys, then all values, both as [position, vector].
  constexpr std::byte* Row(int block, int head, bool value, int slot) const {
    const std::int64_t row = (2 * head + (value ? 1 : 0)) * block_size + slot;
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
  int first_position;
  bool causal;

  bool operator==(const Sight&) const = default;

  // Returns the keys of one of the `rows` of a span that begins at position `start`.
  constexpr KeyRange KeysOf(int start, int rows, int row) const {
    const int next = start + row + 1;
    return {next - first_position > window ? next - window : first_position,
            causal ? next : start + rows};
  }
};

}  // namespace lockstep::cuda
