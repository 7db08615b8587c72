#pragma once

#include <sys/types.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "workers/messages.h"
#include "workers/output_relay.h"
#include "workers/socket.h"

namespace lockstep::workers {

// How a rank's process is started: `PROGRAM worker --rank`, with the way to the server open.
inline constexpr std::string_view kRankCommand = "worker";
inline constexpr std::string_view kRankFlag = "--rank";
inline constexpr int kRankDescriptor = 3;

// The signals that a process's own work raises.
inline constexpr std::array kCrashSignals{SIGSEGV, SIGBUS,  SIGILL, SIGFPE,
                                          SIGABRT, SIGTRAP, SIGSYS};

// A rank's process on this host. It is killed with this object, or when the thread that made it
// ends, however that happens. What it prints goes to this process's log.
class RankProcess {
 public:
  // Throws ConfigError.
  RankProcess(const std::filesystem::path& program, const Socket& to_server);
  ~RankProcess();
  RankProcess(const RankProcess&) = delete;
  RankProcess& operator=(const RankProcess&) = delete;

  int id() const { return id_; }

  // Nothing while it lives.
  std::optional<Ending> ending();

  // Kills it, unless it is ending already, and waits for that.
  Ending End();

 private:
  void Reap(int options);

  OutputRelay output_;
  pid_t id_ = 0;
  std::optional<Ending> ending_;
  std::int64_t memory_kills_ = 0;  // The host's count when it started.
};

}  // namespace lockstep::workers
