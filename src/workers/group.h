#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "executor/executor.h"
#include "workers/channel.h"
#include "workers/rank_process.h"
#include "workers/wire.h"

namespace lockstep::workers {

// A rank that waits for its assignment.
struct Recruit {
  Channel channel;
  HostSettings host;
  std::string address;                   // Where other ranks can reach it.
  std::unique_ptr<RankProcess> process;  // If it is on this host.
};

class GroupLost : public Error {
 public:
  GroupLost(Cause cause, const std::string& text, StepStage stage = StepStage::kRun)
      : Error("{}", text), cause_(cause), stage_(stage) {}

  Cause cause() const { return cause_; }
  StepStage stage() const { return stage_; }  // What the rank that explains the loss was doing.

 private:
  Cause cause_;
  StepStage stage_;
};

// The server's side of all ranks, from their start until the first of them ends. Any method then
// throws GroupLost, after which the group can only be destroyed; that ends the others. One thread
// at a time.
class Group {
 public:
  // While they start, logs no line below `least_logged`. Once `stopping` is set, it waits for
  // nothing.
  Group(std::vector<Recruit> recruits, Seconds timeout, LogLevel least_logged,
        const std::atomic<bool>& stopping);

  // Has the ranks load the model.
  ExecutorInfo Start(const ExecutorOptions& options, int ranks_per_node);

  // These send a step, and its late masks, to all ranks.
  void Submit(const Step& step);
  void SubmitMasks(const LateMasks& masks);

  // Returns the result that all ranks agree on, or throws StepFailed if they agree on a failure. A
  // rank that has not answered within `patience` counts as crashed, even if its heartbeats go on.
  StepResult Collect(Seconds patience);

  // Reads what has arrived, without waiting. Call it between steps, several times a second.
  void Watch();

  // "rank 0 is process 41, rank 1 is at 10.0.0.2".
  std::string Describe() const;

 private:
  struct Rank : Recruit {
    Seconds silence{};
    StepStage stage = StepStage::kRun;
    std::optional<Frame> answer;
    std::optional<Ending> ending;
  };

  void Send(Rank& rank, const std::string& frame);
  std::vector<Frame> Gather(Seconds patience = Seconds::max());
  Frame Agreed(std::vector<Frame> answers, std::size_t own_bytes = 0) const;
  Seconds Listen(Seconds patience);
  void Read(Rank& rank);
  void Relay(const Rank& rank, const LogLine& line);
  bool AnyEnded() const;
  [[noreturn]] void ThrowLoss() const;

  std::vector<Rank> ranks_;
  const Seconds timeout_;
  LogLevel least_logged_;
  const std::atomic<bool>& stopping_;
  MaskCache masks_;
  Seconds spin_{};
  Seconds last_listened_ = SteadyNow();
  std::set<std::string> relayed_;  // Since the last step began.
};

}  // namespace lockstep::workers
