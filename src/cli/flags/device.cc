#include <algorithm>
#include <cctype>
#include <string>

#include "base/json.h"
#include "base/log.h"
#include "cli/flags/groups.h"
#include "cli/parsing/flag_values.h"

namespace lockstep {
namespace {

// vLLM's other modes say how much of a step to capture. Here they all capture as much as can be.
bool UsesGraphs(const Json& mode) {
  if (mode.is_number_integer()) return mode != 0;
  std::string name = mode.is_string() ? mode.get<std::string>() : mode.dump();
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
  return ReadChoice<bool>(name, {{"NONE", false},
                                 {"PIECEWISE", true},
                                 {"FULL", true},
                                 {"FULL_DECODE_ONLY", true},
                                 {"FULL_AND_PIECEWISE", true}});
}

void ReadCompilationConfig(Text text, ExecutorOptions& executor) {
  // A number is a level of compilation, and nothing more.
  const auto config = ParseNumber<int>(text) ? nullptr : ReadObject(text);
  const bool has_mode = config && config->contains("cudagraph_mode");
  if (has_mode && !config->at("cudagraph_mode").is_null()) {
    executor.cuda_graphs = UsesGraphs(config->at("cudagraph_mode"));
  }
  if (!has_mode || config->size() > 1) {
    LogInfo(
        "--compilation-config has no effect but for cudagraph_mode: nothing is compiled at run "
        "time.");
  }
}

}  // namespace

void AddDeviceFlags(FlagSet& flags, ExecutorOptions& executor) {
  using enum DeviceChoice;
  executor.device = kAuto;
  flags.Group("Device");
  flags.Value(
      "--device", "KIND", "auto (a GPU if the machine has one), cpu or cuda", [&](Text text) {
        executor.device =
            ReadChoice<DeviceChoice>(text, {{"auto", kAuto}, {"cpu", kCpu}, {"cuda", kCuda}});
      });
  flags.Value("--compilation-config", "JSON", "Only its mode of CUDA graphs is read",
              [&](Text text) { ReadCompilationConfig(text, executor); });
  flags.Toggle("--enforce-eager", "Launch a GPU's kernels one by one, without graphs",
               [&](bool on) { executor.cuda_graphs = executor.cuda_graphs && !on; });
}

}  // namespace lockstep
