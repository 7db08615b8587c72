#include "ops/cuda/staging.h"

#include <algorithm>
#include <cstring>

#include "base/ids.h"

namespace lockstep::cuda {
namespace {

constexpr std::size_t kFirstChunk = std::size_t{256} << 10;
constexpr std::size_t kAlignment = 16;
constexpr std::size_t kRecent = 16;

}  // namespace

Staging::~Staging() {
  for (const Chunk& chunk : chunks_) {
    gpu_.Free(chunk.device);
    gpu_.FreePinned(chunk.host);
  }
}

const std::byte* Staging::Add(std::span<const std::byte> bytes) { return Append(bytes).device; }

const std::byte* Staging::AddOnce(std::span<const std::byte> bytes) {
  auto found = std::ranges::find_if(recent_, [&](const Entry& entry) {
    return entry.host.size() == bytes.size() &&
           std::memcmp(entry.host.data(), bytes.data(), bytes.size()) == 0;
  });
  if (found == recent_.end()) {
    if (recent_.size() == kRecent) recent_.pop_back();
    found = recent_.insert(recent_.end(), Append(bytes));
  }
  std::rotate(recent_.begin(), found, found + 1);
  return recent_.front().device;
}

Staging::Entry Staging::Append(std::span<const std::byte> bytes) {
  const std::size_t room = RoundUp(bytes.size(), kAlignment);
  auto chunk = std::ranges::find_if(
      chunks_, [&](const Chunk& each) { return each.size - each.used >= room; });
  if (chunk == chunks_.end()) {
    // Its size comes last, so that a chunk that could not be allocated is never chosen.
    const std::size_t size =
        std::max(room, chunks_.empty() ? kFirstChunk : 2 * chunks_.back().size);
    chunk = chunks_.emplace(chunks_.end());
    chunk->host = gpu_.AllocatePinned(size);
    chunk->device = gpu_.Allocate(size);
    chunk->size = size;
  }
  const Entry entry{{chunk->host + chunk->used, bytes.size()}, chunk->device + chunk->used};
  std::memcpy(chunk->host + chunk->used, bytes.data(), bytes.size());
  chunk->used += room;
  return entry;
}

void Staging::Upload() {
  for (const Chunk& chunk : chunks_) {
    if (chunk.used > 0) gpu_.Upload(chunk.host, chunk.used, chunk.device);
  }
}

void Staging::Clear() {
  for (Chunk& chunk : chunks_) chunk.used = 0;
  recent_.clear();
}

}  // namespace lockstep::cuda
