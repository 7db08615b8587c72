#pragma once

#include <atomic>
#include <cstddef>
#include <new>
#include <thread>

namespace lockstep::test {

// While this lives, other threads get `granted` large allocations, and are refused the next
// `refused`. Small ones succeed, as they do in a process that is near its limit.
class MemoryShortage {
 public:
  static constexpr std::size_t kLarge = 16 << 10;

  MemoryShortage(int granted, int refused) : granted_(granted), refused_(refused) {
    current_ = this;
  }
  ~MemoryShortage() { current_ = nullptr; }
  MemoryShortage(const MemoryShortage&) = delete;
  MemoryShortage& operator=(const MemoryShortage&) = delete;

  bool felt() const { return asked_ > granted_; }

  static bool Refuses(std::size_t bytes) {
    MemoryShortage* shortage = current_;
    if (shortage == nullptr || bytes < kLarge || std::this_thread::get_id() == shortage->owner_) {
      return false;
    }
    const int beyond = shortage->asked_++ - shortage->granted_;
    return beyond >= 0 && beyond < shortage->refused_;
  }

 private:
  static inline std::atomic<MemoryShortage*> current_ = nullptr;

  std::thread::id owner_ = std::this_thread::get_id();
  int granted_;
  int refused_;
  std::atomic<int> asked_ = 0;
};

// The linker's --wrap puts the second in the place of operator new. Unlike a replacement of that
// operator, it leaves a sanitizer's own in use.
void* RealNew(std::size_t bytes) __asm__("__real__Znwm");
inline void* WrappedNew(std::size_t bytes) __asm__("__wrap__Znwm");

[[gnu::used]] inline void* WrappedNew(std::size_t bytes) {
  if (MemoryShortage::Refuses(bytes)) throw std::bad_alloc();
  return RealNew(bytes);
}

}  // namespace lockstep::test
