#include <exception>
#include <map>
#include <string>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include "base/log.h"
#include "benchmarks.h"
#include "machine.h"

int main(int argc, char** argv) try {
  using lockstep::Quantization;
  const std::map<std::string, Quantization> formats{
      {"none", Quantization::kNone}, {"int8", Quantization::kInt8}, {"int4", Quantization::kInt4}};
  std::string only;
  std::string shape = "bench/shapes/qwen3-0.6b";
  std::string quantization = "int8";
  std::string overrides;
  std::string model = "HuggingFaceTB/SmolLM2-135M-Instruct";
  int threads = 2;
  int rounds = 5;
  bool verbose = false;

  CLI::App app("Times the engine. Each figure is a median, with its quartiles.");
  app.option_defaults()->always_capture_default();
  app.add_option("only", only, "Run one benchmark")->check(CLI::IsMember({"steps", "editing"}));
  app.add_option("--shape", shape, "steps: a folder with a config.json");
  app.add_option("--quantization", quantization, "steps: the weights' format")
      ->check(CLI::IsMember(formats));
  app.add_option("--hf-overrides", overrides, "steps: JSON that patches the config");
  app.add_option("--model", model, "editing: a chat model, run as it is stored");
  app.add_option("--threads", threads)->check(CLI::PositiveNumber);
  app.add_option("--rounds", rounds, "Of editing; steps run six times as many")
      ->check(CLI::PositiveNumber);
  app.add_flag("--verbose", verbose, "Log the replies");
  CLI11_PARSE(app, argc, argv);

  if (verbose) lockstep::SetLogLevel(lockstep::LogLevel::kDebug);
  fmt::print("{}, {} threads, {}\n", lockstep::bench::CpuName(), threads,
             NameOf(lockstep::cpu::ChooseIsa()));
  if (only != "editing") {
    lockstep::bench::BenchmarkSteps(
        shape,
        {.quantization = formats.at(quantization), .hf_overrides = overrides, .threads = threads},
        6 * rounds);
  }
  if (only != "steps") {
    lockstep::bench::BenchmarkSpeculation({.model = model, .executor = {.threads = threads}},
                                          "bench/prompts/editing.json", rounds);
  }
  return 0;
} catch (const std::exception& error) {
  lockstep::Log(lockstep::LogLevel::kError, error.what());
  return 1;
}
