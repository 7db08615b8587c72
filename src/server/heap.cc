#include "server/heap.h"

#include <malloc.h>

#include <algorithm>

#include "base/system.h"

namespace lockstep {

void ConfigureHeap() {
#ifdef __GLIBC__
  // glibc spreads threads over eight heaps a core, and each heap stays at its peak. With many
  // threads that are seldom busy at once, resident memory would creep up under load.
  constexpr int kCoresPerHeap = 4;
  if (!GetEnv("MALLOC_ARENA_MAX")) mallopt(M_ARENA_MAX, std::max(1, UsableCores() / kCoresPerHeap));
  // By default, glibc learns to take blocks of up to 32 MiB from the heap. A growing list then
  // leaves all of its earlier allocations behind there.
  mallopt(M_MMAP_THRESHOLD, 2 << 20);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
#endif
}

void TrimHeap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace lockstep
