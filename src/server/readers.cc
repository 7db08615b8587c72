#include "server/readers.h"

#include <algorithm>

#include "base/system.h"
#include "server/heap.h"

namespace lockstep {
namespace {

constexpr std::size_t kSmallBytes = 32 << 10;
constexpr std::size_t kMediumBytes = 512 << 10;

}  // namespace

Readers::Readers()
    : small_(std::clamp(UsableCores() / 2, 4, 16)),
      medium_(std::clamp(UsableCores() / 4, 3, 5)),
      large_(1, TrimHeap) {}

// All queues stop before any is destroyed, because a task of one may post to another.
Readers::~Readers() {
  for (TaskQueue* queue : {&small_, &medium_, &large_}) queue->Stop();
}

TaskQueue& Readers::For(std::size_t bytes) {
  if (bytes <= kSmallBytes) return small_;
  return bytes <= kMediumBytes ? medium_ : large_;
}

}  // namespace lockstep
