#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "base/error.h"
#include "base/log.h"
#include "cli/bench_command.h"
#include "cli/build_info.h"
#include "cli/chat_command.h"
#include "cli/check_command.h"
#include "cli/parsing/config_errors.h"
#include "cli/serve_command.h"
#include "cli/worker_command.h"
#include "workers/rank_main.h"

namespace lockstep {
namespace {

constexpr const char* kUsage =
    R"(An LLM server whose replies are the same bits with and without speculation.

Usage:
  lockstep serve [MODEL] [FLAGS]    Serve a model through the OpenAI API
  lockstep chat [FLAGS]             Chat with a running server in the terminal
  lockstep check [MODEL] [FLAGS]    Test a launch line: equality, acceptance and speed-up
  lockstep bench --url URL [FLAGS]  Load any OpenAI-compatible server, and time its replies
  lockstep worker --join HOST:PORT  Run ranks for a server on another host
  lockstep COMMAND --help           List a command's flags
  lockstep --version
)";

int Run(const std::string& command, const std::vector<std::string>& arguments) {
  if (command == "chat") return RunChat(arguments);
  if (command == "check") return RunCheck(arguments);
  if (command == "bench") return RunBench(arguments);
  if (command == "serve") {
    RunServe(arguments);
  } else if (command == "worker") {
    RunWorker(arguments);
  } else if (command == "--version" || command == "-v") {
    fmt::print("lockstep {}\n{}\n", LOCKSTEP_VERSION, DescribeBuild());
  } else if (command == "--help" || command == "-h") {
    fmt::print("{}", kUsage);
  } else {
    throw ConfigError("Unknown command \"{}\". See `lockstep --help`.", command);
  }
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  if (lockstep::IsRank({argv, argv + argc})) lockstep::RunRank();
  if (argc < 2) {
    std::fputs(lockstep::kUsage, stderr);
    return EXIT_FAILURE;
  }
  try {
    return lockstep::Run(argv[1], {argv + 2, argv + argc});
  } catch (const std::bad_alloc&) {
    lockstep::Log(lockstep::LogLevel::kError,
                  "Out of memory. Lower --max-model-len or --max-num-batched-tokens, or use "
                  "--quantization.");
  } catch (const lockstep::ConfigErrors& errors) {
    for (const auto& problem : errors.problems())
      lockstep::Log(lockstep::LogLevel::kError, problem);
  } catch (const std::exception& error) {
    lockstep::Log(lockstep::LogLevel::kError, error.what());
  }
  return std::string_view(argv[1]) == "check" ? lockstep::kCannotCheck : EXIT_FAILURE;
}
