#include "ops/cpu/linear/arena.h"

#include "base/ids.h"

namespace lockstep::cpu {

std::shared_ptr<std::byte> Arena::Allocate(std::size_t bytes) {
  constexpr std::size_t kChunk = std::size_t{64} << 20;
  if (bytes > kChunk / 4) {
    const auto own = std::make_shared<Pages>(bytes);
    return {own, own->data()};
  }
  if (!chunk_ || used_ + bytes > kChunk) {
    chunk_ = std::make_shared<Pages>(kChunk);
    used_ = 0;
  }
  std::byte* data = chunk_->data() + used_;
  used_ += RoundUp(bytes, std::size_t{64});
  return {chunk_, data};
}

}  // namespace lockstep::cpu
