#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>

// A kernel's threads, as fibers. One runs until it must meet its warp or its block. Blocks, warps
// and lanes take turns forwards, backwards or shuffled, differently in each launch, so a result
// that depends on a missing barrier changes. One launch at a time in a process.
namespace lockstep::emulation {

inline constexpr std::size_t kArenaBytes = std::size_t{1} << 38;

struct Triple {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;
};

// What the running thread sees.
struct Running {
  Triple thread;
  Triple block;
  Triple threads;
  Triple blocks;
  void* shared = nullptr;    // Exactly as large as the launch asks, and NaN as each block starts.
  std::uintptr_t arena = 0;  // Where device memory starts.
};
extern Running running;

// Returns what hardware would not have forgiven, if anything.
std::optional<std::string> RunGrid(Triple blocks, Triple threads, std::size_t shared_bytes,
                                   const std::function<void()>& kernel);

// For kernels. All threads of the warp or block must arrive, and from the same `line`.

[[noreturn]] void Trap(const char* fault);
// Returns whether any thread voted.
bool MeetBlock(int line, bool vote);
// Returns the value of the lane whose index differs in the `flipped` bits.
std::uint64_t Shuffle(int line, unsigned mask, std::uint64_t value, int flipped);

// A lane's registers in mma.m16n8k16, or with two slices in mma.m16n8k32.
struct Fragments {
  int slices;
  const std::uint32_t* a;
  const std::uint32_t* b;
  int* c;
};
void MultiplyBytes(int line, const Fragments& fragments);

}  // namespace lockstep::emulation
