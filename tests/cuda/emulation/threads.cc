#include "cuda/emulation/threads.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include <boost/context/detail/fcontext.hpp>

#include "base/float_mode.h"
#include "cuda/emulation/machine.h"
#include "cuda/emulation/memory.h"

namespace lockstep::emulation {

Running running;

namespace {

// Boost's classes would unwind a fiber that a fault has left behind. These only switch stacks.
namespace context = boost::context::detail;

constexpr int kMostThreads = 1024;
// Enough for a sanitizer's report. The odd size spreads the stacks over the cache.
constexpr std::size_t kStackBytes = (256 << 10) + 1088;

enum class State { kAtWarp, kAtBlock, kEnded };

struct Copy {
  void* to;
  CopiedBytes bytes;
  int group;
};

struct Thread {
  context::fcontext_t context;
  Triple index;
  int lane;
  State state;
  int line;
  std::uint64_t offered;
  WarpInstruction instruction;
  std::vector<Copy> copies;  // Those that have not landed, oldest first.
  int committed_groups;
};

Triple Unflatten(unsigned index, Triple size) {
  return {index % size.x, index / size.x % size.y, index / size.x / size.y};
}

class Scheduler {
 public:
  std::optional<std::string> Run(std::size_t shared_bytes, const std::function<void()>& kernel) {
    const Triple size = running.threads;
    const int count = static_cast<int>(size.x * size.y * size.z);
    threads_.resize(count);
    for (int i = 0; i < count; ++i)
      threads_[i] = {.index = Unflatten(i, size), .lane = i % kWarpLanes};
    kernel_ = &kernel;
    fault_ = nullptr;
    manner_ = random_() % 3;
    lane_order_ = Order(kWarpLanes);
    warp_order_ = Order((count + kWarpLanes - 1) / kWarpLanes);
    std::vector<std::byte> shared(shared_bytes);
    running.shared = shared.data();
    running.shared_bytes = shared_bytes;

    for (const int block : Order(running.blocks.x * running.blocks.y * running.blocks.z)) {
      running.block = Unflatten(block, running.blocks);
      std::ranges::fill(shared, std::byte{0xFF});
      RunBlock();
      if (fault_ == nullptr) continue;
      Unpoison(stacks_, count * kStackBytes);
      return fault_;
    }
    return std::nullopt;
  }

  Thread& current() { return *current_; }
  bool votes() const { return votes_; }
  std::uint64_t offered(int lane) const { return offered_[lane]; }
  void Offer(void* registers) { registers_[current_->lane] = registers; }

  void Yield(State state, int line) {
    current_->state = state;
    current_->line = line;
    own_ = context::jump_fcontext(own_, nullptr).fctx;
  }

  void Fail(const char* fault) { fault_ = fault; }

 private:
  static void Start(context::transfer_t from) {
    auto& self = *static_cast<Scheduler*>(from.data);
    self.own_ = from.fctx;
    (*self.kernel_)();
    self.Yield(State::kEnded, 0);
  }

  std::vector<int> Order(unsigned count) {
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    if (manner_ == 1) std::ranges::reverse(order);
    if (manner_ == 2) std::ranges::shuffle(order, random_);
    return order;
  }

  static bool Together(std::span<const Thread> threads) {
    return std::ranges::all_of(threads, [&](const Thread& thread) {
      return thread.state == threads[0].state && thread.line == threads[0].line &&
             (thread.state != State::kAtWarp || thread.instruction == threads[0].instruction);
    });
  }

  void RunBlock() {
    std::byte* top = stacks_;
    for (Thread& thread : threads_) {
      thread.context = context::make_fcontext(top += kStackBytes, kStackBytes, Start);
      thread.copies.clear();
    }
    do {
      for (const int warp : warp_order_) {
        const std::span rest = std::span(threads_).subspan(warp * kWarpLanes);
        RunWarp(rest.first(std::min<std::size_t>(rest.size(), kWarpLanes)));
        if (fault_ != nullptr) return;
      }
      if (!Together(threads_)) return Fail("a barrier that not all of the block reaches");
      votes_ = std::ranges::any_of(threads_, [](const Thread& each) { return each.offered != 0; });
    } while (threads_[0].state != State::kEnded);
  }

  void RunWarp(std::span<Thread> warp) {
    while (true) {
      for (const std::size_t lane : lane_order_) {
        if (lane >= warp.size()) continue;
        current_ = &warp[lane];
        running.thread = current_->index;
        running.lane = current_->lane;
        current_->context = context::jump_fcontext(current_->context, this).fctx;
        if (fault_ != nullptr) return;
      }
      if (std::ranges::find(warp, State::kAtWarp, &Thread::state) == warp.end()) return;
      if (warp.size() < kWarpLanes || !Together(warp)) {
        return Fail("a warp operation that not all of the warp reaches");
      }
      if (warp[0].instruction != nullptr) {
        warp[0].instruction(registers_);
      } else {
        for (const Thread& thread : warp) offered_[thread.lane] = thread.offered;
      }
    }
  }

  std::byte* stacks_ =
      static_cast<std::byte*>(mmap(nullptr, kMostThreads* kStackBytes, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::minstd_rand random_;
  const std::function<void()>* kernel_ = nullptr;
  const char* fault_ = nullptr;
  unsigned manner_ = 0;
  std::vector<int> lane_order_;
  std::vector<int> warp_order_;
  std::vector<Thread> threads_;
  Thread* current_ = nullptr;
  context::fcontext_t own_ = nullptr;
  std::array<std::uint64_t, kWarpLanes> offered_{};
  std::array<void*, kWarpLanes> registers_{};
  bool votes_ = false;
};

Scheduler scheduler;

}  // namespace

std::optional<std::string> RunGrid(Triple blocks, Triple threads, std::size_t shared_bytes,
                                   const std::function<void()>& kernel) {
  if (!TheMachine().runs_kernels) return std::nullopt;
  const StandardFloatMode float_mode;
  running.blocks = blocks;
  running.threads = threads;
  return scheduler.Run(shared_bytes, kernel);
}

void Trap(const char* fault) {
  scheduler.Fail(fault);
  scheduler.Yield(State::kEnded, 0);
  std::abort();
}

bool MeetBlock(int line, bool vote) {
  scheduler.current().offered = vote ? 1 : 0;
  scheduler.Yield(State::kAtBlock, line);
  return scheduler.votes();
}

std::uint64_t Shuffle(int line, unsigned mask, std::uint64_t value, int flipped) {
  if (mask != ~0U) Trap("a part of a warp, which is not emulated");
  Thread& thread = scheduler.current();
  thread.offered = value;
  thread.instruction = nullptr;
  scheduler.Yield(State::kAtWarp, line);
  return scheduler.offered((thread.lane ^ flipped) % kWarpLanes);
}

std::uint32_t Ballot(int line, unsigned mask, bool vote) {
  Shuffle(line, mask, vote ? 1 : 0, 0);
  std::uint64_t votes = 0;
  for (int lane = 0; lane < kWarpLanes; ++lane) votes |= scheduler.offered(lane) << lane;
  return static_cast<std::uint32_t>(votes);
}

void MeetWarp(int line, WarpInstruction instruction, void* registers) {
  scheduler.current().instruction = instruction;
  scheduler.Offer(registers);
  scheduler.Yield(State::kAtWarp, line);
}

void CheckLoad(const void* address, std::size_t bytes) {
  const auto at = reinterpret_cast<std::uintptr_t>(address);
  if (at - running.arena >= kArenaBytes) Trap("a load from outside device memory");
  if ((at & (bytes - 1)) != 0) Trap("a misaligned load");
}

void CheckShared(const void* address, std::size_t bytes) {
  const std::uintptr_t at =
      reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(running.shared);
  if (at >= running.shared_bytes || running.shared_bytes - at < bytes) {
    Trap("an address outside shared memory");
  }
  if ((at & (bytes - 1)) != 0) Trap("a misaligned address in shared memory");
}

void StartCopy(void* shared, const CopiedBytes& bytes) {
  CheckShared(shared, bytes.size());
  std::memset(shared, 0xFF, bytes.size());
  Thread& thread = scheduler.current();
  thread.copies.push_back({shared, bytes, thread.committed_groups});
}

void CommitCopies() { ++scheduler.current().committed_groups; }

void WaitForCopies(int pending_groups) {
  Thread& thread = scheduler.current();
  auto copy = thread.copies.begin();
  for (; copy != thread.copies.end() && copy->group < thread.committed_groups - pending_groups;
       ++copy) {
    *static_cast<CopiedBytes*>(copy->to) = copy->bytes;
  }
  thread.copies.erase(thread.copies.begin(), copy);
}

}  // namespace lockstep::emulation
