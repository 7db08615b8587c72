#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

// What the emulated NCCL asks of the runtime, and what it counts for tests.
namespace lockstep::emulation {

// If `stream` is capturing, this makes its graph keep `object` alive, and returns true.
bool RetainInGraph(void* stream, std::shared_ptr<void> object);

// The sums over all communicators of this process.
struct NcclCounts {
  std::atomic<std::int64_t> connections;  // First uses of a size, to the nearest power of two.
  std::atomic<std::int64_t> captured_gathers;
  std::atomic<std::int64_t> direct_gathers;  // Those that were called outside a capture.
  std::atomic<std::int64_t> sent_bytes;
};

NcclCounts& TheNcclCounts();

}  // namespace lockstep::emulation
