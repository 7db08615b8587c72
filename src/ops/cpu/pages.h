#pragma once

#include <cstddef>

namespace lockstep::cpu {

// Zeroed memory, aligned to a page, that takes up room only where it is touched. Large ranges ask
// for huge pages, since streaming weights through small ones misses the TLB.
class Pages {
 public:
  Pages() = default;
  explicit Pages(std::size_t bytes);  // Throws std::bad_alloc.
  ~Pages();
  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&& other) noexcept;

  std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
};

inline constexpr std::ptrdiff_t kCacheLine = 64;

// Takes a cache line from whichever core has it. Without a flag that would tie the whole program to
// newer CPUs, x86 compilers turn __builtin_prefetch into a fetch for reading.
inline void PrefetchToWrite(const void* address) {
#if defined(__x86_64__)
  asm volatile("prefetchw (%0)" : : "r"(address));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace lockstep::cpu
