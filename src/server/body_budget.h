#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

namespace lockstep {

// Bounds the bodies of all requests that are arriving or not yet answered, which the limits on one
// body and on connections do only at hundreds of GiB. Must outlive its shares.
class BodyBudget {
 public:
  static constexpr std::size_t kBytes = std::size_t{1} << 30;
  // Of each body, so much is not counted: a flood of large requests must not stop the usual ones.
  static constexpr std::size_t kFreeBytes = 64 << 10;

  // What one request holds. One thread grows all shares; any may destroy one.
  class Share {
   public:
    explicit Share(BodyBudget& budget) : budget_(budget) {}
    Share(Share&& other) noexcept : budget_(other.budget_), held_(std::exchange(other.held_, 0)) {}
    ~Share() { budget_.held_ -= held_; }

    // Returns false, and changes nothing, if there is no room for a body of this size.
    [[nodiscard]] bool GrowTo(std::size_t body_bytes) {
      if (body_bytes <= kFreeBytes + held_) return true;
      const std::size_t more = body_bytes - kFreeBytes - held_;
      if (budget_.held_ + more > kBytes) return false;
      budget_.held_ += more;
      held_ += more;
      return true;
    }

   private:
    BodyBudget& budget_;
    std::size_t held_ = 0;
  };

 private:
  std::atomic<std::size_t> held_ = 0;
};

}  // namespace lockstep
