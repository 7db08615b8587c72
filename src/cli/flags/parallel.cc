#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "base/lines.h"
#include "base/system.h"
#include "cli/flags/groups.h"
#include "cli/parsing/flag_values.h"
#include "workers/join.h"

namespace lockstep {
namespace {

constexpr int kMaxRanks = 1024;

void AddHostFlags(FlagSet& flags, WorkerOptions& workers) {
  flags.Value("--nnodes", "N", "Hosts, among which the ranks are divided (default: 1)",
              [&](Text text) {
                workers.nodes = ReadInt(text, 1, kMaxRanks);
                if (workers.ranks % workers.nodes == 0) return;
                throw Error(
                    "{} nodes cannot have equal shares of --tensor-parallel-size {}. Make that a "
                    "multiple of {}.",
                    workers.nodes, workers.ranks, workers.nodes);
              });
  flags.Value("--node-rank", "N", "This host's number. The first, 0, serves; others join it",
              [&](Text text) { workers.node = ReadInt(text, 0, kMaxRanks - 1); });
  flags.Value("--master-addr", "HOST", "Where the first host listens for them (default: 127.0.0.1)",
              [&](Text text) { workers.join.host = text; });
  flags.RefuseBlank("--master-addr");
  flags.Value("--master-port", "N", "And on which port (default: 29501)",
              [&](Text text) { workers.join.port = ReadInt(text, 0, 65535); });
  flags.Switch("--headless", "Serve no API, as any --node-rank above 0 implies", [&] {
    if (workers.node > 0) return;
    throw Error("the first node serves the API. Leave the flag out, or give --node-rank above 0.");
  });
  flags.Then([&] {
    const char* const secret = std::getenv(workers::kSecretVariable);
    if (secret == nullptr) return;
    if (Trimmed(secret).empty()) {
      throw ConfigError("{} is blank. Give it a value, or unset it.", workers::kSecretVariable);
    }
    workers.join.secret = secret;
  });
}

// The workers inherit the variable. As in vLLM, a number counts among the GPUs that it already
// names.
void ChooseGpus(Text text) {
  constexpr const char* kVariable = "CUDA_VISIBLE_DEVICES";
  const std::vector<std::string> visible = ReadCommaList(GetEnv(kVariable).value_or(""));
  std::vector<std::string> chosen;
  for (std::string id : ReadNames(ReadCommaList(text))) {
    if (!id.starts_with("GPU-") && !id.starts_with("MIG-")) {
      const int index = ReadInt(id, 0, visible.empty() ? kMaxRanks - 1 : Count(visible) - 1);
      id = visible.empty() ? std::to_string(index) : visible[index];
    }
    if (std::ranges::count(chosen, id) > 0) throw Error("the GPU {} is named twice.", id);
    chosen.push_back(id);
  }
  // An empty variable hides every GPU, and the flag must not uncover one.
  if (visible.empty() && std::getenv(kVariable) != nullptr) {
    throw Error("{} is empty, which hides every GPU. Unset it.", kVariable);
  }
  setenv(kVariable, fmt::to_string(fmt::join(chosen, ",")).c_str(), /*replace=*/1);
}

void AddOnlyOne(FlagSet& flags, const char* name, const char* advice) {
  flags.Value(name, "N", "Only 1", [advice](Text text) {
    if (ReadInt(text, 1) > 1) throw Error("only 1 is supported. {}", advice);
  });
}

}  // namespace

void AddParallelFlags(FlagSet& flags, WorkerOptions& workers) {
  flags.Group("Ranks and hosts");
  flags.Value("--tensor-parallel-size", "N", "Worker processes that share the model (also -tp)",
              [&](Text text) { workers.ranks = ReadInt(text, 1, kMaxRanks); });
  flags.Value("--device-ids", "LIST", "This host's GPUs, such as 2,3 (default: the first ones)",
              ChooseGpus);
  AddHostFlags(flags, workers);
  flags.Value("--worker-timeout", "SECONDS", "A worker silent for so long is dead (default: 30)",
              [&](Text text) { workers.timeout = ReadSeconds(text, 0.1); });
  flags.Value("--max-failed-restarts", "N", "Of the workers, in a row; then it exits (default: 5)",
              [&](Text text) { workers.max_failed_restarts = ReadInt(text, 0); });

  flags.Group("");
  AddOnlyOne(flags, "--pipeline-parallel-size",
             "To spread a model over devices or hosts, multiply --tensor-parallel-size by it "
             "instead, and see --nnodes.");
  AddOnlyOne(flags, "--data-parallel-size",
             "For replicas, start several servers behind a load balancer.");
}

}  // namespace lockstep
