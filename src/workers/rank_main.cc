#include "workers/rank_main.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/rank_fault.h"
#include "base/system.h"
#include "executor/step_runner.h"
#include "workers/channel.h"
#include "workers/cores.h"
#include "workers/join.h"
#include "workers/rank_process.h"
#include "workers/wire.h"

namespace lockstep {
namespace workers {
namespace {

constexpr Seconds kForever{1e9};

// The way to the server, for all threads. Without it the process has no purpose, and ends at once.
class Server {
 public:
  static void Send(Kind kind, std::string_view body = {}) try {
    const std::string frame = MakeFrame(kind, body);
    const std::lock_guard lock(Get().sending_);
    Get().channel_.Send(frame, kForever);
  } catch (const Disconnected&) {
    std::_Exit(EXIT_FAILURE);
  }

  // It spins for that long before it sleeps.
  static Frame Receive(Seconds spin = {}) try {
    for (const Seconds end = SteadyNow() + spin; SteadyNow() < end; std::this_thread::yield()) {
      if (auto frame = Get().channel_.TryReceive()) return std::move(*frame);
    }
    return Get().channel_.Receive(kForever).value();
  } catch (const Disconnected&) {
    std::_Exit(EXIT_SUCCESS);
  }

 private:
  static Server& Get() {
    static auto* const server = new Server;  // Never destroyed: the heartbeat outlives main.
    return *server;
  }

  Channel channel_{Socket(kRankDescriptor)};
  std::mutex sending_;
};

// No destructor runs: one might wait for a peer or a device that is gone.
[[noreturn]] void End(Cause cause, std::string text) {
  Server::Send(Kind::kEnd, Encode(Ending{cause, std::move(text)}));
  std::_Exit(EXIT_FAILURE);
}

// For each of kCrashSignals, a frame that reports it. A handler could not make one.
std::array<std::string, kCrashSignals.size()> crash_reports;

// `kill -SEGV` comes from outside like any other kill, and must not look like a request's doing.
// A real crash is reported at once: dumping core can take so long that it would pass for a freeze.
void OnCrashSignal(int signal, siginfo_t* info, void* /*context*/) {
  if (info->si_code <= 0 && info->si_pid != getpid()) std::raise(SIGKILL);
  const std::string& report =
      crash_reports[std::ranges::find(kCrashSignals, signal) - kCrashSignals.begin()];
  send(kRankDescriptor, report.data(), report.size(), MSG_NOSIGNAL);
  std::raise(signal);
}

void PrepareProcess() {
  // If the parent has ended already, so has the connection.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "lockstep-rank");
  std::signal(SIGPIPE, SIG_IGN);
  struct sigaction action{};
  action.sa_sigaction = OnCrashSignal;
  action.sa_flags = SA_SIGINFO | SA_RESETHAND;
  for (int i = 0; i < Count(kCrashSignals); ++i) {
    const std::string text = fmt::format("crashed (SIG{})", sigabbrev_np(kCrashSignals[i]));
    crash_reports[i] = MakeFrame(Kind::kEnd, Encode(Ending{Cause::kCrash, text}));
    sigaction(kCrashSignals[i], &action, nullptr);
  }
  SetLogSink([](LogLevel level, std::string_view text) {
    Server::Send(Kind::kLog, Encode(LogLine{level, std::string(text)}));
  });
}

// On a thread of its own, so that a long step or load is no silence.
void StartHeartbeat(Seconds timeout) {
  std::thread([interval = std::min(timeout / 8, Seconds(1))] {
    while (true) {
      Server::Send(Kind::kHeartbeat);
      std::this_thread::sleep_for(interval);
    }
  }).detach();
}

std::unique_ptr<Runner> LoadAssigned(Assignment assignment, const RunnerFactory& create) {
  RankGroup ranks{.rank = assignment.rank,
                  .size = assignment.size,
                  .local_rank = assignment.rank % assignment.local_size,
                  .local_size = assignment.local_size,
                  .address = assignment.address,
                  .secret = GetEnv(kSecretVariable).value_or("")};
  // The server notices a silent rank first, and knows that no request is to blame.
  ranks.timeout = std::max(ranks.timeout, 2 * assignment.timeout);
  if (ranks.size > 1) {
    ranks.exchange = [](const std::string& value) {
      Server::Send(Kind::kExchange, value);
      return Decode<std::vector<std::string>>(Server::Receive().body);
    };
  }
  if (ranks.local_size > 1) {
    const CoreShare share = DivideCores(ReadTopology(), UsableCores(), ranks.local_rank,
                                        ranks.local_size, assignment.options.threads);
    RunOn(share.cpus);
    assignment.options.threads = share.threads;
  }
  try {
    return create(assignment.folder, assignment.options, ranks);
  } catch (const RankFault&) {
    throw;
  } catch (const std::exception& error) {
    End(Cause::kRefusal, error.what());
  }
}

template <typename Message>
Message Receive(Kind kind, MaskCache& masks, Seconds spin) {
  const Frame frame = Server::Receive(spin);
  if (frame.kind != kind) {
    throw MalformedMessage("A message of kind {} came out of turn.", ToIndex(frame.kind));
  }
  return Decode<Message>(frame.body, &masks);
}

[[noreturn]] void Serve(Runner& runner, bool alone) {
  Server::Send(Kind::kAnswer, Encode(runner.info()));
  const Seconds spin = SpinTime(runner.info());
  StepStage announced{};
  StepRunner steps(runner, SteadyNow, [&](StepStage stage) {
    if (std::exchange(announced, stage) != stage) Server::Send(Kind::kStage, Encode(stage));
  });
  for (MaskCache masks;;) {
    auto step = Receive<Step>(Kind::kStep, masks, spin);
    announced = StepStage::kRun;
    bool masks_follow = step.masks_follow;
    const auto await_masks = [&] {
      masks_follow = false;
      try {
        return Receive<LateMasks>(Kind::kMasks, masks, spin);
      } catch (const std::exception& error) {
        throw RankFault("Masks were lost: {}", error.what());  // The cache of masks may be behind.
      }
    };
    try {
      StepResult result = steps.Run(step, await_masks);
      // The time differs from rank to rank, and the rest must not.
      const std::string time = Encode(std::exchange(result.drafting_time, {}));
      Server::Send(Kind::kAnswer, time + Encode(result));
      steps.Tidy();
    } catch (const RankFault&) {
      throw;
    } catch (const std::exception& error) {
      if (!alone) throw;  // The others may be in the middle of an exchange with it.
      if (masks_follow) await_masks();
      Server::Send(Kind::kThrew, Encode(Failure{steps.stage(), error.what()}));
    }
  }
}

}  // namespace
}  // namespace workers

bool IsRank(std::span<char* const> command_line) {
  return command_line.size() == 3 && command_line[1] == workers::kRankCommand &&
         command_line[2] == workers::kRankFlag;
}

void RunRank(const RunnerFactory& create) {
  using namespace workers;
  PrepareProcess();
  std::unique_ptr<Runner> runner;
  try {
    const auto assignment = Decode<Assignment>(Server::Receive().body);
    StartHeartbeat(assignment.timeout);
    runner = LoadAssigned(assignment, create);
    Serve(*runner, assignment.size == 1);
  } catch (const RankFault& fault) {
    End(Cause::kRankFault, fmt::format("failed ({})", fault.what()));
  } catch (const std::exception& error) {
    End(Cause::kCrash, fmt::format("failed ({})", error.what()));
  }
}

}  // namespace lockstep
