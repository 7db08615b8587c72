#include "workers/rank_process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>
#include <string>

#include "base/error.h"

namespace lockstep::workers {
namespace {

// The kernel ends a process that has run out of memory with SIGKILL, as an operator might. Only
// this count tells the two apart.
std::int64_t OutOfMemoryKills() {
  std::ifstream counters("/proc/vmstat");
  std::int64_t count = 0;
  for (std::string name; counters >> name >> count;) {
    if (name == "oom_kill") return count;
  }
  return 0;
}

Ending Explain(int status, bool out_of_memory) {
  if (WIFEXITED(status)) {
    return {Cause::kCrash, fmt::format("exited with status {}", WEXITSTATUS(status))};
  }
  const int signal = WTERMSIG(status);
  if (signal == SIGKILL && out_of_memory) return {Cause::kCrash, "was killed for lack of memory"};
  const bool crashed = std::ranges::count(kCrashSignals, signal) > 0;
  return {crashed ? Cause::kCrash : Cause::kOutside,
          fmt::format("{} (SIG{})", crashed ? "crashed" : "was killed",
                      sigabbrev_np(signal) != nullptr ? sigabbrev_np(signal) : "RT")};
}

}  // namespace

RankProcess::RankProcess(const std::filesystem::path& program, const Socket& to_server)
    : memory_kills_(OutOfMemoryKills()) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output_.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, output_.descriptor(), STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&files, to_server.descriptor(), kRankDescriptor);
  // A client's connection would otherwise stay open for as long as the rank lives.
  posix_spawn_file_actions_addclosefrom_np(&files, kRankDescriptor + 1);

  // A terminal or a service manager sends these to every process. The server then drains, for which
  // it needs its ranks.
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGINT);
  sigaddset(&blocked, SIGTERM);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  std::string command(kRankCommand);
  std::string flag(kRankFlag);
  const std::array<char*, 4> arguments{program_invocation_name, command.data(), flag.data()};
  const int error =
      posix_spawn(&id_, program.c_str(), &files, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    throw ConfigError(
        "Cannot start {} as a worker: {}. Check that /proc is mounted, and this user's limit on "
        "processes.",
        program.string(), std::strerror(error));
  }
}

RankProcess::~RankProcess() { End(); }

std::optional<Ending> RankProcess::ending() {
  Reap(WNOHANG);
  return ending_;
}

Ending RankProcess::End() {
  if (!ending()) kill(id_, SIGKILL);
  while (!ending_) Reap(0);
  return *ending_;
}

void RankProcess::Reap(int options) {
  if (ending_) return;
  int status = 0;
  const pid_t reaped = waitpid(id_, &status, options);
  if (reaped == id_) {
    ending_ = Explain(status, OutOfMemoryKills() > memory_kills_);
  } else if (reaped < 0 && errno != EINTR) {
    ending_ = {Cause::kCrash, "ended"};  // Where SIGCHLD is ignored, no status is kept.
  }
}

}  // namespace lockstep::workers
