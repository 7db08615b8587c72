#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "workers/group.h"
#include "workers/join.h"
#include "workers/worker_options.h"

namespace lockstep::workers {

// Where the ranks of other hosts come in. A thread of its own sees to every caller, so one that is
// slow, silent or not ours delays nothing.
class JoinPort {
 public:
  // Reads the checkpoint in `host`, which others must have too. Throws ConfigError.
  JoinPort(const JoinAddress& address, Terms terms, const HostSettings& host);
  ~JoinPort();

  // Admits ranks, until Take has returned them. Others are told to come back later.
  void Open();

  // Every rank of the other hosts, in order, if all are there within `patience`.
  std::optional<std::vector<Recruit>> Take(Seconds patience);

 private:
  struct Caller {
    Channel channel;
    std::string nonce;
    Seconds deadline{};
  };

  void Run();
  void Greet();
  bool Hear(Caller& caller);
  Verdict Judge(const JoinRequest& request, Credentials& credentials);
  std::optional<int> FreeNode(const Credentials& credentials);
  void FreeAbandonedSeats();
  std::optional<Recruit>& Seat(int node, int local_rank);
  void WarnOnce(const Caller& caller, const std::string& reason);

  const std::string secret_;
  const Terms terms_;
  const Socket listener_;
  const std::uint64_t build_;
  const Checkpoints digests_;

  std::deque<Caller> callers_;  // The oldest first. For the thread alone, as is the next.
  std::set<std::string> warned_;

  std::mutex mutex_;
  std::condition_variable seated_;
  bool open_ = true;
  std::vector<std::optional<Recruit>> seats_;

  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace lockstep::workers
