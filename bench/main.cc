#include <exception>
#include <map>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include "base/json.h"
#include "base/log.h"
#include "benchmarks.h"
#include "machine.h"
#include "workers/rank_main.h"

namespace lockstep::bench {
namespace {

int Main(int argc, char** argv) {
  const std::map<std::string, Quantization> formats{
      {"none", Quantization::kNone}, {"int8", Quantization::kInt8}, {"int4", Quantization::kInt4}};
  std::vector<std::string> names{"steps", "editing"};
  std::string shape = "bench/shapes/qwen3-0.6b";
  std::string quantization = "int8";
  std::string overrides;
  ServiceOptions served{.model = "HuggingFaceTB/SmolLM2-135M-Instruct"};
  std::string speculation = "{}";
  std::string chat_template;
  bool useless = false;
  int streams = 1;
  int threads = 2;
  int rounds = 5;
  bool verbose = false;

  CLI::App app("Times the engine. Each figure is a median, with its quartiles.");
  app.option_defaults()->always_capture_default();
  app.add_option("benchmarks", names)
      ->check(CLI::IsMember({"steps", "ranks", "editing", "chat", "constraints", "requests"}));
  app.add_option("--threads", threads)->check(CLI::PositiveNumber);
  app.add_option("--rounds", rounds, "steps, ranks and constraints run several times as many")
      ->check(CLI::PositiveNumber);
  app.add_option("--shape", shape, "steps and ranks: a folder with a config.json");
  app.add_option("--quantization", quantization, "steps and ranks: the weights' format")
      ->check(CLI::IsMember(formats));
  app.add_option("--hf-overrides", overrides, "steps and ranks: JSON that patches the config");
  app.add_option("--model", served.model, "The others: a chat model, run as it is stored");
  app.add_option("--speculative-config", speculation, "As for lockstep serve");
  app.add_flag("--useless-drafter", useless, "Add an EAGLE-3 head with random weights");
  app.add_option("--streams", streams, "editing and chat: requests at once")
      ->check(CLI::PositiveNumber);
  app.add_option("--chat-template", chat_template, "requests: a file, in place of the model's");
  app.add_flag("--verbose", verbose, "Log the replies");
  CLI11_PARSE(app, argc, argv);

  if (verbose) SetLogLevel(LogLevel::kDebug);
  served.executor.threads = threads;
  served.speculation = ParseSpeculativeConfig(ParseJson(speculation));
  const test::TempDir head;
  if (useless) {
    WriteRandomEagle3(ResolveModel(served.model, HubFiles::kMetadata, {}), head);
    served.speculation.method = DraftMethod::kEagle3;
    served.speculation.model = head.path();
  }

  const ExecutorOptions shaped{
      .quantization = formats.at(quantization), .hf_overrides = overrides, .threads = threads};
  fmt::print("{}, {} threads, {}\n", CpuName(), threads, NameOf(cpu::ChooseIsa()));
  for (const std::string& name : names) {
    if (name == "steps") {
      BenchmarkSteps(shape, shaped, 6 * rounds);
    } else if (name == "ranks") {
      BenchmarkRanks(shape, shaped, 16 * rounds);
    } else if (name == "requests") {
      BenchmarkRequests(ResolveModel(served.model, HubFiles::kMetadata, {}), chat_template,
                        3 * rounds);
    } else if (name == "constraints") {
      BenchmarkConstraints(served, 3 * rounds);
    } else {
      BenchmarkSpeculation(served, "bench/prompts/" + name + ".json", streams, rounds);
    }
  }
  return 0;
}

}  // namespace
}  // namespace lockstep::bench

int main(int argc, char** argv) try {
  if (lockstep::IsRank({argv, argv + argc})) lockstep::RunRank();
  return lockstep::bench::Main(argc, argv);
} catch (const std::exception& error) {
  lockstep::Log(lockstep::LogLevel::kError, error.what());
  return 1;
}
