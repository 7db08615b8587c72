#include "cuda/emulation/memory.h"

#include <sys/mman.h>

#include <cstring>
#include <iterator>

#include "base/check.h"
#include "base/ids.h"
#include "cuda/emulation/threads.h"

// NOLINTBEGIN: AddressSanitizer's interface.
extern "C" {
void __asan_poison_memory_region(const volatile void* memory, std::size_t bytes);
void __asan_unpoison_memory_region(const volatile void* memory, std::size_t bytes);
// Fibers have no stacks that it could replace, and the host's allocations are not under test.
const char* __asan_default_options() {
  return "detect_stack_use_after_return=0:detect_leaks=0:quarantine_size_mb=1:"
         "malloc_context_size=0:allocator_may_return_null=1";
}
}
// NOLINTEND

namespace lockstep::emulation {
namespace {

constexpr std::size_t kGap = 64 << 10;  // Whole pages on any machine.

}  // namespace

void Unpoison(const void* memory, std::size_t bytes) {
  __asan_unpoison_memory_region(memory, bytes);
}

Arena::Window::Window(Arena& arena) : arena_(arena) { arena.SetOpen(true); }

Arena::Window::~Window() { arena_.SetOpen(false); }

// A protection key takes one instruction. On a CPU without them, mprotect visits every page, which
// takes longer than the kernels of a tiny model.
void Arena::SetOpen(bool open) {
  if (key_ >= 0) {
    pkey_set(key_, open ? 0 : PKEY_DISABLE_ACCESS);
  } else {
    mprotect(start_, used_, open ? PROT_READ | PROT_WRITE : PROT_NONE);
  }
}

Arena::Arena()
    : start_(static_cast<std::byte*>(mmap(nullptr, kArenaBytes, PROT_NONE,
                                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))),
      key_(pkey_alloc(0, PKEY_DISABLE_ACCESS)) {
  CHECK(start_ != MAP_FAILED, "no address space for device memory");
  if (key_ >= 0) pkey_mprotect(start_, kArenaBytes, PROT_READ | PROT_WRITE, key_);
  running.arena = reinterpret_cast<std::uintptr_t>(start_);
}

std::byte* Arena::Allocate(int device, std::size_t bytes) {
  const std::size_t pages = RoundUp(bytes, kGap);
  std::byte* const memory = start_ + used_ + kGap;
  used_ += pages + 2 * kGap;
  CHECK(used_ <= kArenaBytes, "the emulation has run out of addresses");
  const Window window(*this);
  std::memset(memory, 0xFF, bytes);
  __asan_poison_memory_region(memory - kGap, pages + 2 * kGap);
  Unpoison(memory, bytes);
  live_[memory] = {device, bytes};
  return memory;
}

bool Arena::Free(void* memory) {
  const auto found = live_.find(static_cast<std::byte*>(memory));
  if (found == live_.end()) return false;
  const std::size_t pages = RoundUp(found->second.bytes, kGap);
  __asan_poison_memory_region(memory, pages);
  madvise(memory, pages, MADV_DONTNEED);
  live_.erase(found);
  return true;
}

bool Arena::Contains(const void* memory) const {
  return reinterpret_cast<std::uintptr_t>(memory) - running.arena < kArenaBytes;
}

bool Arena::Holds(int device, const void* memory, std::size_t bytes) const {
  const auto* const first = static_cast<const std::byte*>(memory);
  const auto after = live_.upper_bound(first);
  if (!Contains(memory) || after == live_.begin()) return false;
  const auto& [start, allocation] = *std::prev(after);
  return allocation.device == device && first + bytes <= start + allocation.bytes;
}

std::size_t Arena::BytesOn(int device) const {
  std::size_t bytes = 0;
  for (const auto& [start, allocation] : live_) {
    if (allocation.device == device) bytes += allocation.bytes;
  }
  return bytes;
}

}  // namespace lockstep::emulation
