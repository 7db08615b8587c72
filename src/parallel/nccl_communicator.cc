#include "parallel/nccl_communicator.h"

#include <dlfcn.h>
#include <ifaddrs.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "base/rank_fault.h"
#include "base/system.h"

namespace lockstep {
namespace {

// The little of NCCL 2's interface that is used, so that building needs none of its files.
struct Nccl {
  struct UniqueId {
    std::array<char, 128> bytes;
  };
  static constexpr int kSuccess = 0;
  static constexpr int kInProgress = 7;
  static constexpr int kFloat32 = 7;

  int (*get_unique_id)(UniqueId* id);
  int (*comm_init_rank)(void** comm, int ranks, UniqueId id, int rank);
  int (*comm_abort)(void* comm);
  int (*comm_get_async_error)(void* comm, int* error);
  int (*all_gather)(const void* sent, void* received, std::size_t count, int type, void* comm,
                    void* stream);
  const char* (*get_error_string)(int error);
};

Nccl LoadNccl() {
  const std::string path = GetEnv("VLLM_NCCL_SO_PATH").value_or("libnccl.so.2");
  // A copy that the process already has, through LD_PRELOAD for one, comes first.
  void* const library = dlsym(RTLD_DEFAULT, "ncclAllGather") != nullptr
                            ? dlopen(nullptr, RTLD_NOW)
                            : dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const auto bind = [&]<typename Function>(Function*& function, const char* name) {
    function = library != nullptr ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
    if (function != nullptr) return;
    throw ConfigError(
        "Several GPUs need NCCL, which did not load: {}. Install libnccl2, or name its file in "
        "VLLM_NCCL_SO_PATH.",
        dlerror());
  };
  Nccl nccl{};
  bind(nccl.get_unique_id, "ncclGetUniqueId");
  bind(nccl.comm_init_rank, "ncclCommInitRank");
  bind(nccl.comm_abort, "ncclCommAbort");
  bind(nccl.comm_get_async_error, "ncclCommGetAsyncError");
  bind(nccl.all_gather, "ncclAllGather");
  bind(nccl.get_error_string, "ncclGetErrorString");
  return nccl;
}

// Left to itself, NCCL listens on the first interface that is not loopback. An operator's own
// choice stands.
void ListenOnlyAt(const std::string& address) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    std::array<char, NI_MAXHOST> host{};
    const bool named = each->ifa_addr != nullptr &&
                       getnameinfo(each->ifa_addr, sizeof(sockaddr_storage), host.data(),
                                   host.size(), nullptr, 0, NI_NUMERICHOST) == 0;
    if (!named || address != host.data()) continue;
    setenv("NCCL_SOCKET_IFNAME", fmt::format("={}", each->ifa_name).c_str(), /*replace=*/0);
  }
  freeifaddrs(first);
}

// This rank's end of a communicator. Recorded exchanges share it.
class Link {
 public:
  explicit Link(const RankGroup& ranks) : rank_(ranks.rank), timeout_(ranks.timeout) {
    const auto require = [&](int status) {
      if (status == Nccl::kSuccess) return;
      throw ConfigError("NCCL could not join the ranks: {}. NCCL_DEBUG=WARN makes it say more.",
                        nccl_.get_error_string(status));
    };
    Nccl::UniqueId id{};
    if (rank_ == 0) require(nccl_.get_unique_id(&id));
    const std::string first = ranks.exchange({id.bytes.begin(), id.bytes.end()}).front();
    first.copy(id.bytes.data(), id.bytes.size());
    require(nccl_.comm_init_rank(&comm_, ranks.size, id, rank_));
  }
  // Unlike ncclCommDestroy, aborting waits for no other rank.
  ~Link() { Abort(); }
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  void AllGather(float* buffer, std::size_t floats, void* stream) {
    RequireOpen();
    Require(
        nccl_.all_gather(buffer + rank_ * floats, buffer, floats, Nccl::kFloat32, comm_, stream));
  }

  // NCCL's kernels wait for ever for a rank that is gone.
  void Watch(Seconds waited) {
    RequireOpen();
    int status = Nccl::kSuccess;
    Require(nccl_.comm_get_async_error(comm_, &status));
    if (status != Nccl::kInProgress) Require(status);
    if (waited < timeout_) return;
    Abort();
    throw RankFault("Rank {} waited {} s for the other GPUs.", rank_, timeout_.count());
  }

 private:
  void Abort() {
    if (comm_ != nullptr) nccl_.comm_abort(std::exchange(comm_, nullptr));
  }

  void RequireOpen() const {
    if (comm_ == nullptr) throw RankFault("Rank {} has lost the other GPUs.", rank_);
  }

  void Require(int status) {
    if (status == Nccl::kSuccess) return;
    Abort();
    throw RankFault("NCCL failed on rank {}: {}.", rank_, nccl_.get_error_string(status));
  }

  Nccl nccl_ = LoadNccl();
  int rank_;
  Seconds timeout_;
  void* comm_ = nullptr;
};

class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(cuda::CudaOps& ops, const RankGroup& ranks)
      : ops_(ops), rank_(ranks.rank), link_(std::make_shared<Link>(ranks)), parts_(ranks.size) {
    ops.Watch([link = link_](Seconds waited) { link->Watch(waited); });
  }

  // In waves of rows, so that the buffer stays within the memory plan.
  void AllGather(std::span<const SplitMatrix> matrices) override {
    std::int64_t longest = 0;
    for (int rank = 0; rank < Count(parts_); ++rank) {
      std::int64_t floats = 0;
      for (const auto& [matrix, bounds] : matrices) {
        floats += std::int64_t{matrix.rows} * (bounds[rank + 1] - bounds[rank]);
      }
      longest = std::max(longest, floats);
    }
    const std::int64_t waves = CeilDiv(longest * Count(parts_), kWaveFloats);
    for (std::int64_t wave = 0; wave < waves; ++wave) GatherWave(matrices, wave, waves);
  }

 private:
  static constexpr std::int64_t kWaveFloats = std::int64_t{16} << 20;

  void GatherWave(std::span<const SplitMatrix> matrices, std::int64_t wave, std::int64_t waves) {
    for (int rank = 0; rank < Count(parts_); ++rank) {
      parts_[rank].clear();
      for (const auto& [matrix, bounds] : matrices) {
        const auto first = static_cast<int>(matrix.rows * wave / waves);
        const auto rows = static_cast<int>(matrix.rows * (wave + 1) / waves) - first;
        const int cols = bounds[rank + 1] - bounds[rank];
        if (rows == 0 || cols == 0) continue;
        parts_[rank].push_back(matrix.Rows(first, rows).Cols(bounds[rank], cols));
      }
    }
    ops_.Exchange(parts_, rank_, [link = link_](float* buffer, std::size_t floats, void* stream) {
      link->AllGather(buffer, floats, stream);
    });
  }

  cuda::CudaOps& ops_;
  int rank_;
  std::shared_ptr<Link> link_;
  std::vector<std::vector<Matrix>> parts_;  // Of each rank.
};

// NCCL also takes its memory in the first exchange, so this comes before the cache is sized.
void TryExchange(Ops& ops, Communicator& communicator, const RankGroup& ranks) {
  std::vector<int> bounds(ranks.size + 1);
  std::iota(bounds.begin(), bounds.end(), 0);
  std::vector<float> values(ranks.size, static_cast<float>(ranks.rank));
  const Buffer buffer = ops.Allocate(values.size());
  const Matrix row{buffer.get(), 1, ranks.size, ranks.size};
  ops.Upload(values, row);
  communicator.AllGather(std::array{SplitMatrix{row, bounds}});
  ops.Download(row, values);
  if (std::ranges::equal(values, std::span(bounds).first(ranks.size))) return;
  throw ConfigError(
      "{} failed its self-check: NCCL delivered wrong numbers. Try NCCL_P2P_DISABLE=1.",
      ops.Description());
}

}  // namespace

std::unique_ptr<Communicator> ConnectNccl(cuda::CudaOps& ops, const RankGroup& ranks) {
  ops.Select();
  ListenOnlyAt(ranks.address);
  auto communicator = std::make_unique<NcclCommunicator>(ops, ranks);
  TryExchange(ops, *communicator, ranks);
  return communicator;
}

}  // namespace lockstep
