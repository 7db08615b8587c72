#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

// A kernel's threads, as fibers. One runs until it must meet its warp or its block. Blocks, warps
// and lanes take turns forwards, backwards or shuffled, differently in each launch, so a result
// that depends on a missing barrier changes. One launch at a time in a process.
namespace lockstep::emulation {

inline constexpr std::size_t kArenaBytes = std::size_t{1} << 38;
inline constexpr int kWarpLanes = 32;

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
  int lane = 0;
  std::size_t shared_bytes = 0;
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
std::uint32_t Ballot(int line, unsigned mask, bool vote);
// Once the whole warp has arrived, runs `instruction` once, on the registers of all its lanes.
using WarpInstruction = void (*)(std::span<void* const, kWarpLanes> registers);
void MeetWarp(int line, WarpInstruction instruction, void* registers);

// These need no other thread.

// Both trap unless `address` is a multiple of `bytes`, and lies in device or in shared memory.
void CheckLoad(const void* address, std::size_t bytes);
void CheckShared(const void* address, std::size_t bytes);

// As cp.async. The destination is NaN from the start of a copy until the wait that covers it.
using CopiedBytes = std::array<std::byte, 16>;
void StartCopy(void* shared, const CopiedBytes& bytes);
void CommitCopies();
void WaitForCopies(int pending_groups);

}  // namespace lockstep::emulation
