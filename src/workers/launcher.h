#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "executor/executor.h"
#include "workers/group.h"
#include "workers/join_port.h"
#include "workers/worker_options.h"

namespace lockstep::workers {

// Starts groups of ranks, each of which is like the first in all that an engine can see. One thread
// only, which the ranks on this host do not outlive.
class Launcher {
 public:
  // Once `stopping` is set, it waits for nothing. Throws ConfigError.
  Launcher(const std::filesystem::path& folder, ExecutorOptions options, WorkerOptions workers,
           const Launch& launch, const std::atomic<bool>& stopping);

  // The last one must be gone. Throws Error.
  std::unique_ptr<Group> Start();

  // This is valid after the first Start, and stays the same from then on.
  const ExecutorInfo& info() const { return *info_; }

 private:
  std::vector<Recruit> AwaitOtherHosts();
  std::vector<Recruit> Enlist();
  void Keep(const ExecutorInfo& info);
  void CheckUnchanged() const;
  std::uint64_t CandidateStamp() const;
  void DropChangedCandidate();

  ExecutorOptions options_;
  const WorkerOptions workers_;
  const HostSettings host_;
  const std::uint64_t stamp_;
  std::uint64_t candidate_stamp_ = 0;  // Of the drafter that the first start chose.
  const std::atomic<bool>& stopping_;
  std::optional<JoinPort> port_;
  std::optional<ExecutorInfo> info_;
};

}  // namespace lockstep::workers
