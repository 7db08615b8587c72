#pragma once

#include <cstddef>
#include <map>

namespace lockstep::emulation {

void Unpoison(const void* memory, std::size_t bytes);

// Device memory. The host faults on it unless a Window is open. An allocation starts as NaNs, has
// wide gaps on both sides that AddressSanitizer guards, and is never reused.
class Arena {
 public:
  class Window {
   public:
    explicit Window(Arena& arena);
    ~Window();
    Window(const Window&) = delete;
    Window& operator=(const Window&) = delete;

   private:
    Arena& arena_;
  };

  Arena();

  std::byte* Allocate(int device, std::size_t bytes);
  // Returns false if it is no live allocation.
  bool Free(void* memory);

  bool Contains(const void* memory) const;
  // Whether one allocation of `device` has all of these bytes.
  bool Holds(int device, const void* memory, std::size_t bytes) const;
  std::size_t BytesOn(int device) const;

 private:
  struct Allocation {
    int device;
    std::size_t bytes;
  };

  void SetOpen(bool open);

  std::byte* start_;
  int key_;  // Its protection key, or -1.
  std::size_t used_ = 0;
  std::map<const std::byte*, Allocation> live_;
};

}  // namespace lockstep::emulation
