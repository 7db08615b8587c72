#include "engine/input_queue.h"

#include <utility>

namespace lockstep {

InputQueue::InputQueue(Chunk first) : items_(CountItems(first.request)) {
  chunks_.push_back(std::move(first));
}

AppendResult InputQueue::Push(Chunk chunk) {
  const std::int64_t items = CountItems(chunk.request);
  const std::lock_guard lock(mutex_);
  if (ended_) return AppendResult::kEnded;
  if (Count(chunks_) == kMaxChunks || (!chunks_.empty() && items_ + items > kMaxItems)) {
    return AppendResult::kFull;
  }
  chunks_.push_back(std::move(chunk));
  items_ += items;
  return AppendResult::kQueued;
}

std::optional<InputQueue::Chunk> InputQueue::Pop() {
  const std::lock_guard lock(mutex_);
  if (chunks_.empty()) return std::nullopt;
  Chunk chunk = std::move(chunks_.front());
  chunks_.pop_front();
  items_ -= CountItems(chunk.request);
  return chunk;
}

void InputQueue::End() {
  const std::lock_guard lock(mutex_);
  ended_ = true;
}

bool InputQueue::ended() const {
  const std::lock_guard lock(mutex_);
  return ended_;
}

}  // namespace lockstep
