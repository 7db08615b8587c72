// NCCL's all-gather through shared memory, between threads or processes. It keeps the real one's
// rules, and makes an error of what would hang there:
//
// - It waits for ever for a rank that is gone.
// - Every call is non-blocking. It takes effect when the communicator's state is asked for, and no
//   other may come before that.
// - Either all ranks run an exchange directly, or all replay the same capture of it.
// - A communicator cannot end before the graphs that have captured its exchanges.

#include "cuda/emulation/nccl.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <thread>

#include "base/check.h"
#include "cuda/emulation/machine.h"

struct NcclId {
  char name[128];
};

struct NcclConfig {
  std::size_t size;
  unsigned magic;
  unsigned version;
  int blocking;
};

lockstep::emulation::NcclCounts& lockstep::emulation::TheNcclCounts() {
  static NcclCounts counts;
  return counts;
}

namespace {

using lockstep::emulation::TheNcclCounts;

enum Result { kSuccess = 0, kSystemError = 2, kInvalidUsage = 5, kInProgress = 7 };
constexpr int kInt8 = 0;
constexpr int kMostRanks = 8;
constexpr std::size_t kMostBytes = 4 << 20;

struct Gather {
  std::byte* buffer;
  std::size_t bytes;
  unsigned capture;  // Its number among the communicator's captured calls, or zero.
};

// No rank gets two exchanges ahead of another, so two letters are enough.
struct Mailbox {
  struct Letter {
    std::size_t bytes;
    unsigned capture;
    std::byte contents[kMostBytes];
  };
  std::atomic<unsigned> posted;
  Letter letters[2];
};

struct Board {
  std::atomic<int> joined;
  Mailbox mailboxes[kMostRanks];
};

struct Comm {
  std::string name;
  std::shared_ptr<Board> board;
  int ranks;
  int rank;
  std::function<Result()> pending;                           // The call in progress.
  std::shared_ptr<int> in_graphs = std::make_shared<int>();  // Each of its graphs holds this.
  std::set<int> connected;
  unsigned captures = 0;
  unsigned finished = 0;
  bool aborted = false;
  Result error = kSuccess;
};

using Handle = std::shared_ptr<Comm>;

bool Poll(Comm& comm, const Gather& gather) {
  if (comm.aborted) return true;
  Mailbox& own = comm.board->mailboxes[comm.rank];
  if (own.posted == comm.finished) {
    Mailbox::Letter& letter = own.letters[comm.finished % 2];
    letter.bytes = gather.bytes;
    letter.capture = gather.capture;
    std::memcpy(letter.contents, gather.buffer + comm.rank * gather.bytes, gather.bytes);
    TheNcclCounts().sent_bytes += static_cast<std::int64_t>(gather.bytes);
    ++own.posted;
  }
  for (int rank = 0; rank < comm.ranks; ++rank) {
    const Mailbox& other = comm.board->mailboxes[rank];
    if (other.posted <= comm.finished) return false;
    const Mailbox::Letter& letter = other.letters[comm.finished % 2];
    if (letter.bytes != gather.bytes || letter.capture != gather.capture)
      comm.error = kInvalidUsage;
    std::memcpy(gather.buffer + rank * gather.bytes, letter.contents, gather.bytes);
  }
  if (comm.error != kSuccess) return false;
  ++comm.finished;
  return true;
}

Result Queue(const Handle& comm, Gather gather, void* stream) {
  const bool captured = lockstep::emulation::RetainInGraph(stream, comm->in_graphs);
  if (captured) gather.capture = ++comm->captures;
  ++(captured ? TheNcclCounts().captured_gathers : TheNcclCounts().direct_gathers);
  if (comm->connected.insert(std::bit_width(gather.bytes)).second) ++TheNcclCounts().connections;
  const bool queued = lockstep::emulation::Enqueue(
      stream, gather.buffer, comm->ranks * gather.bytes, [=] { return Poll(*comm, gather); });
  return queued ? kSuccess : kInvalidUsage;
}

}  // namespace

extern "C" {

int ncclGetUniqueId(void* id) {
  std::snprintf(static_cast<char*>(id), sizeof(NcclId), "/emulated-nccl-%d-%u", getpid(),
                std::random_device()());
  return kSuccess;
}

int ncclCommInitRankConfig(void** handle, int ranks, NcclId id, int rank, NcclConfig* config) {
  if (config->size < sizeof *config || config->magic != 0xCAFEBEEF || config->version < 21400 ||
      config->blocking != 0) {
    return kInvalidUsage;
  }
  const int file = shm_open(id.name, O_RDWR | O_CREAT, 0600);
  if (ranks > kMostRanks || file < 0 || ftruncate(file, sizeof(Board)) != 0) return kSystemError;
  void* const memory = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (memory == MAP_FAILED) return kSystemError;
  const std::shared_ptr<Board> board(static_cast<Board*>(memory),
                                     [](Board* mapped) { munmap(mapped, sizeof(Board)); });
  if (++board->joined == ranks) shm_unlink(id.name);
  const auto join = [board, ranks] {
    if (board->joined == ranks) return kSuccess;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return kInProgress;
  };
  *handle = new Handle(std::make_shared<Comm>(Comm{id.name, board, ranks, rank, join}));
  return kInProgress;
}

int ncclCommAbort(void* handle) {
  const std::unique_ptr<Handle> owned(static_cast<Handle*>(handle));
  Comm& comm = **owned;
  CHECK(comm.in_graphs.use_count() == 1, "ncclCommAbort would wait for ever for a graph to end");
  comm.aborted = true;
  comm.pending = nullptr;
  shm_unlink(comm.name.c_str());
  return kSuccess;
}

int ncclCommGetAsyncError(void* handle, int* error) {
  Comm& comm = **static_cast<Handle*>(handle);
  if (comm.pending) comm.error = comm.pending();
  if (comm.error != kInProgress) comm.pending = nullptr;
  *error = comm.error;
  return kSuccess;
}

int ncclAllGather(const void* sent, void* received, std::size_t count, int type, void* handle,
                  void* stream) {
  const Handle comm = *static_cast<Handle*>(handle);
  const Gather gather{static_cast<std::byte*>(received), count};
  if (comm->pending || type != kInt8 || count > kMostBytes ||
      sent != gather.buffer + comm->rank * count) {
    return kInvalidUsage;
  }
  comm->pending = [=] { return Queue(comm, gather, stream); };
  return kInProgress;
}

const char* ncclGetErrorString(int error) {
  return error == kSystemError ? "unhandled system error" : "invalid usage";
}

}  // extern "C"
