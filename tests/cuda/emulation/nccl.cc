// NCCL's all-gather through shared memory, between threads or processes. Like the real one, it
// waits for ever for a rank that is gone.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <memory>
#include <random>
#include <thread>

#include "cuda/emulation/machine.h"

struct NcclId {
  char name[128];
};

namespace {

enum Result { kSuccess = 0, kSystemError = 2, kInvalidUsage = 5 };
constexpr int kFloat32 = 7;
constexpr int kMostRanks = 8;
constexpr std::size_t kMostFloats = 1 << 20;

// No rank gets two exchanges ahead of another, so two letters are enough.
struct Mailbox {
  struct Letter {
    std::size_t count;
    float values[kMostFloats];
  };
  std::atomic<unsigned> posted;
  Letter letters[2];
};

struct Board {
  std::atomic<int> joined;
  Mailbox mailboxes[kMostRanks];
};

struct Comm {
  std::shared_ptr<Board> board;
  int ranks;
  int rank;
  unsigned exchanges = 0;
  bool aborted = false;
  Result error = kSuccess;
};

using Handle = std::shared_ptr<Comm>;

bool Poll(Comm& comm, unsigned exchange, const float* sent, float* received, std::size_t count) {
  if (comm.aborted) return true;
  Mailbox& own = comm.board->mailboxes[comm.rank];
  if (own.posted == exchange) {
    own.letters[exchange % 2].count = count;
    std::memcpy(own.letters[exchange % 2].values, sent, count * sizeof(float));
    ++own.posted;
  }
  for (int rank = 0; rank < comm.ranks; ++rank) {
    const Mailbox& other = comm.board->mailboxes[rank];
    if (other.posted <= exchange) return false;
    if (other.letters[exchange % 2].count != count) comm.error = kInvalidUsage;
    std::memcpy(received + rank * count, other.letters[exchange % 2].values, count * sizeof(float));
  }
  return comm.error == kSuccess;
}

}  // namespace

extern "C" {

int ncclGetUniqueId(void* id) {
  std::snprintf(static_cast<char*>(id), sizeof(NcclId), "/emulated-nccl-%d-%u", getpid(),
                std::random_device()());
  return kSuccess;
}

int ncclCommInitRank(void** handle, int ranks, NcclId id, int rank) {
  const int file = shm_open(id.name, O_RDWR | O_CREAT, 0600);
  if (ranks > kMostRanks || file < 0 || ftruncate(file, sizeof(Board)) != 0) return kSystemError;
  void* const memory = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (memory == MAP_FAILED) return kSystemError;
  const std::shared_ptr<Board> board(static_cast<Board*>(memory),
                                     [](Board* mapped) { munmap(mapped, sizeof(Board)); });
  if (++board->joined == ranks) shm_unlink(id.name);
  while (board->joined < ranks) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  *handle = new Handle(std::make_shared<Comm>(Comm{board, ranks, rank}));
  return kSuccess;
}

int ncclCommAbort(void* handle) {
  const std::unique_ptr<Handle> owned(static_cast<Handle*>(handle));
  (*owned)->aborted = true;
  return kSuccess;
}

int ncclCommGetAsyncError(void* handle, int* error) {
  *error = (*static_cast<Handle*>(handle))->error;
  return kSuccess;
}

int ncclAllGather(const void* sent, void* received, std::size_t count, int type, void* handle,
                  void* stream) {
  const Handle comm = *static_cast<Handle*>(handle);
  const auto* const from = static_cast<const float*>(sent);
  auto* const to = static_cast<float*>(received);
  if (type != kFloat32 || count > kMostFloats || from != to + comm->rank * count) {
    return kInvalidUsage;
  }
  const auto poll = [=, exchange = comm->exchanges++] {
    return Poll(*comm, exchange, from, to, count);
  };
  const std::size_t bytes = comm->ranks * count * sizeof(float);
  return lockstep::emulation::Enqueue(stream, to, bytes, poll) ? kSuccess : kInvalidUsage;
}

const char* ncclGetErrorString(int error) {
  return error == kSystemError ? "unhandled system error" : "invalid usage";
}

}  // extern "C"
