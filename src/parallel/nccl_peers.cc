#include "parallel/nccl_peers.h"

#include <ifaddrs.h>
#include <netdb.h>

#include <array>
#include <cstddef>
#include <cstdlib>
#include <string>
#include <thread>

#include "base/clock.h"
#include "base/error.h"
#include "base/rank_fault.h"
#include "parallel/nccl_library.h"

namespace lockstep {
namespace {

// To join, NCCL explores the host's topology and loads its kernels, which can take a minute.
constexpr int kJoinTimeouts = 5;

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

// The communicator is non-blocking, since a call that waits inside NCCL would have no deadline.
class NcclPeers final : public cuda::Peers {
 public:
  explicit NcclPeers(const RankGroup& ranks)
      : rank_(ranks.rank), size_(ranks.size), timeout_(ranks.timeout) {
    Nccl::UniqueId id{};
    if (rank_ == 0) RequireJoined(nccl_.get_unique_id(&id));
    const std::string first = ranks.exchange({id.bytes.begin(), id.bytes.end()}).front();
    first.copy(id.bytes.data(), id.bytes.size());
    Nccl::Config config{.blocking = 0};
    void* comm = nullptr;
    const int status = nccl_.comm_init_rank_config(&comm, size_, id, rank_, &config);
    comm_.reset(comm);
    RequireJoined(Await(status, kJoinTimeouts * timeout_));
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void AllGather(std::byte* buffer, std::size_t bytes, void* stream) override {
    const int status = Await(
        nccl_.all_gather(buffer + rank_ * bytes, buffer, bytes, Nccl::kInt8, comm_.get(), stream),
        timeout_);
    Require(status, /*late=*/status == Nccl::kInProgress);
  }

  void Watch(Seconds waited) override { Require(Status(), /*late=*/waited >= timeout_); }

 private:
  int Status() const {
    int status = Nccl::kSuccess;
    const int asked = nccl_.comm_get_async_error(comm_.get(), &status);
    return asked == Nccl::kSuccess ? status : asked;
  }

  // The outcome of a call that returned `status`, or kInProgress if there is none in time.
  int Await(int status, Seconds patience) const {
    const Seconds deadline = SteadyNow() + patience;
    while (status == Nccl::kInProgress && SteadyNow() < deadline) {
      std::this_thread::yield();
      status = Status();
    }
    return status;
  }

  void RequireJoined(int status) const {
    if (status == Nccl::kSuccess) return;
    throw ConfigError(
        "NCCL could not join the ranks: {}. NCCL_DEBUG=WARN makes it say more.",
        status == Nccl::kInProgress
            ? fmt::format("rank {} waited {:g} s for the others. Check NCCL_SOCKET_IFNAME, or try "
                          "NCCL_P2P_DISABLE=1",
                          rank_, kJoinTimeouts * timeout_.count())
            : nccl_.get_error_string(status));
  }

  void Require(int status, bool late) const {
    if (status != Nccl::kSuccess && status != Nccl::kInProgress) {
      throw RankFault("NCCL failed on rank {}: {}.", rank_, nccl_.get_error_string(status));
    }
    if (late) throw RankFault("Rank {} waited {} s for the other GPUs.", rank_, timeout_.count());
  }

  Nccl nccl_ = LoadNccl();
  int rank_;
  int size_;
  Seconds timeout_;
  // Unlike ncclCommDestroy, aborting waits for no other rank.
  std::unique_ptr<void, int (*)(void*)> comm_{nullptr, nccl_.comm_abort};
};

}  // namespace

std::unique_ptr<cuda::Peers> JoinNcclPeers(const RankGroup& ranks) {
  ListenOnlyAt(ranks.address);
  return std::make_unique<NcclPeers>(ranks);
}

}  // namespace lockstep
