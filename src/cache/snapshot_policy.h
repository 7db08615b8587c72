#pragma once

#include <algorithm>

namespace lockstep {

// Where a sequence's recurrent state is worth keeping for other requests. Unlike keys and values,
// it is of use only to a request that shares every token before it.
class SnapshotPolicy {
 public:
  SnapshotPolicy() = default;

  // `branch` is where the sequence leaves the prefixes that are already known.
  SnapshotPolicy(int block_size, int prompt_length, int branch)
      : interval_(block_size * kIntervalBlocks),
        branch_(branch),
        prompt_end_(std::max(0, prompt_length - kTemplateTail) / block_size * block_size) {}

  // Both for a block boundary.
  bool Keeps(int position) const {
    return position == branch_ || position == prompt_end_ ||
           (position < prompt_end_ && position % interval_ == 0);
  }
  // The next turn of a chat continues the reply, which can end at any token.
  bool KeepsIfLast(int position) const { return position > prompt_end_; }

 private:
  // A template may end a prompt with tokens, such as "<think>\n", that it drops from history.
  static constexpr int kTemplateTail = 8;
  static constexpr int kIntervalBlocks = 128;

  int interval_ = 1;
  int branch_ = 0;
  int prompt_end_ = 0;
};

}  // namespace lockstep
