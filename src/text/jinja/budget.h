#pragma once

#include <cstddef>
#include <utility>

#include "text/jinja/authorship.h"

namespace lockstep::jinja {

inline constexpr std::size_t kMaxSteps = 50'000'000;
inline constexpr std::size_t kMaxMemoryBytes = 256 << 20;
inline constexpr std::size_t kMaxStringBytes = 32 << 20;  // The output is one such string.
inline constexpr std::size_t kMaxItems = 1 << 20;
inline constexpr int kMaxValueDepth = 160;

// The time and memory left to one rendering. Whatever loops over a value or allocates one pays
// here first, and gets an Error when too little is left. It must outlive the values.
class Budget {
 public:
  void Spend(std::size_t steps) {
    steps_ += steps;
    if (steps_ > kMaxSteps) FailOnSteps();
  }

  // Pays for copying, comparing or searching bytes.
  void Scan(std::size_t bytes) { Spend(1 + bytes / 32); }

  // Authorship lives here because all code that makes a string has the budget at hand.
  Authorship& authorship() { return authorship_; }

 private:
  friend class Lease;
  [[noreturn]] static void FailOnSteps();

  std::size_t steps_ = 0;
  std::size_t bytes_ = 0;
  Authorship authorship_;
};

// Counts memory against a budget for as long as it lives.
class Lease {
 public:
  explicit Lease(Budget& budget) : budget_(&budget) {}
  Lease(Lease&& other) noexcept : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
  ~Lease() { budget_->bytes_ -= bytes_; }

  void Grow(std::size_t bytes);
  Budget& budget() const { return *budget_; }

 private:
  Budget* budget_;
  std::size_t bytes_ = 0;
};

// One level of a recursion that the template controls.
class Nesting {
 public:
  Nesting(int& depth, int limit) : depth_(depth) {
    if (depth_ >= limit) Fail(limit);
    ++depth_;
  }
  ~Nesting() { --depth_; }
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;

 private:
  [[noreturn]] static void Fail(int limit);

  int& depth_;
};

}  // namespace lockstep::jinja
