#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace lockstep::bpe {

// Replaces stretches of a text from left to right, and moves some offsets, which are in order, to
// the same places in the result. An offset within a stretch goes to the start of its replacement.
class Rewriter {
 public:
  Rewriter(std::string_view text, std::span<std::size_t> offsets)
      : text_(text), offsets_(offsets) {}

  // `stretch` is a view into the text, and may be empty.
  void Replace(std::string_view stretch, std::string_view replacement) {
    const std::size_t begin = stretch.data() - text_.data();
    for (; !offsets_.empty() && offsets_[0] < begin + stretch.size();
         offsets_ = offsets_.subspan(1)) {
      offsets_[0] = result_.size() + (offsets_[0] < begin ? offsets_[0] : begin) - done_;
    }
    result_.append(text_.substr(done_, begin - done_)).append(replacement);
    done_ = begin + stretch.size();
  }

  std::string Finish() && {
    for (std::size_t& offset : offsets_) offset = result_.size() + offset - done_;
    result_ += text_.substr(done_);
    return std::move(result_);
  }

 private:
  std::string_view text_;
  std::span<std::size_t> offsets_;  // Those that have not moved yet.
  std::size_t done_ = 0;
  std::string result_;
};

}  // namespace lockstep::bpe
