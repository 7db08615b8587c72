#include "cli/bench_command.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <random>

#include <fmt/core.h>

#include "base/ids.h"
#include "base/log.h"
#include "base/system.h"
#include "cli/bench/report.h"
#include "cli/parsing/flag_set.h"
#include "cli/parsing/flag_values.h"

namespace lockstep {
namespace {

using bench::WorkloadKind;
using Text = const std::string&;

constexpr int kInterrupted = 130;
constexpr int kMaxRequests = 1'000'000;
constexpr int kMaxPromptTokens = 1 << 20;

struct BenchOptions {
  std::optional<std::string> url;
  std::optional<std::string> model;
  bench::ClientOptions client{.api_key = GetEnv("VLLM_API_KEY")};
  bench::Workload workload{.seed = std::random_device()() >> 1};
  std::optional<WorkloadKind> kind;
  std::optional<int> requests;
  std::optional<int> concurrency;
  std::optional<double> rate;
  bool json = false;
};

double ReadRate(Text text) {
  const auto rate = ParseNumber<double>(text);
  if (rate && *rate >= 1e-3 && *rate <= 1e6) return *rate;
  throw Error("\"{}\" is not a number of requests a second from 0.001 to 1000000.", text);
}

void AddBenchFlags(FlagSet& flags, BenchOptions& options) {
  flags.Group("Server");
  flags.Value("--url", "URL", "Such as http://localhost:8000",
              [&](Text text) { options.url = text; });
  flags.Value("--model", "NAME", "Default: the first that the server lists",
              [&](Text text) { options.model = text; });
  flags.Value("--api-key", "KEY", "Default: $VLLM_API_KEY",
              [&](Text text) { options.client.api_key = text; });
  flags.Value("--timeout", "SECONDS", "After which a request has failed (default: 600)",
              [&](Text text) { options.client.timeout = ReadSeconds(text, 0.001); });

  flags.Group("Load");
  flags.Value("--concurrency", "N", "Requests at once (default: 1; with --rate, any number)",
              [&](Text text) { options.concurrency = ReadInt(text, 1, bench::kMaxConcurrency); });
  flags.Value("--rate", "R", "Requests a second, arriving at random",
              [&](Text text) { options.rate = ReadRate(text); });
  flags.Value("--requests", "N", "Default: those of --prompts, or enough for the load",
              [&](Text text) { options.requests = ReadInt(text, 1, kMaxRequests); });

  bench::Workload& workload = options.workload;
  flags.Group("Requests");
  flags.Value("--workload", "NAME", "chat (the default), editing, json, shared-prefix or random",
              [&](Text text) { options.kind = bench::ParseWorkloadKind(text); });
  flags.Value("--prompts", "FILE", "Your own: one prompt a line, or JSON Lines",
              [&](Text text) { workload.prompts = check::ReadPrompts(text); });
  flags.Value("--prompt-tokens", "N", "Of a random prompt, a text to edit or the shared prefix",
              [&](Text text) { workload.prompt_tokens = ReadInt(text, 1, kMaxPromptTokens); });
  flags.Value("--max-tokens", "N", "For a prompt that gives no limit (default: 128)",
              [&](Text text) { workload.max_tokens = ReadInt(text, 1); });
  flags.Value("--extra-body", "JSON", "Fields for every request; a null removes one",
              [&](Text text) { workload.extra_body = bench::ParseExtraBody(text); });
  flags.Value("--seed", "N", "Of prompts and arrivals (default: drawn, so that caches start cold)",
              [&](Text text) { workload.seed = ReadInt(text, 0); });

  flags.Group("Report");
  flags.Switch("--json", "Print one JSON object", [&] { options.json = true; });
}

WorkloadKind ChooseKind(const BenchOptions& options) {
  const bool file = !options.workload.prompts.empty();
  if (file && options.kind) throw ConfigError("Give --workload or --prompts, not both.");
  const WorkloadKind kind = file ? WorkloadKind::kFile : options.kind.value_or(WorkloadKind::kChat);
  if (options.workload.prompt_tokens &&
      (file || kind == WorkloadKind::kChat || kind == WorkloadKind::kJson)) {
    throw ConfigError("--prompt-tokens needs --workload random, editing or shared-prefix.");
  }
  return kind;
}

bench::Load ChooseLoad(const BenchOptions& options) {
  const int in_file = Count(options.workload.prompts);
  const int at_once = options.concurrency.value_or(1);
  // Four for each stream, or half a minute's arrivals.
  const int enough = options.rate ? static_cast<int>(*options.rate * 30) : 4 * at_once;
  const int requests = options.requests.value_or(
      in_file > 0 ? std::max(in_file, at_once) : std::clamp(enough, 16, kMaxRequests));
  if (in_file > 0 && requests > in_file) {
    LogWarning("{} requests repeat the file's {} prompts, which flatters a server with caches.",
               requests, in_file);
  }
  return {.requests = requests,
          .concurrency = options.concurrency.value_or(options.rate ? bench::kMaxConcurrency : 1),
          .rate = options.rate};
}

}  // namespace

int RunBench(const std::vector<std::string>& arguments) {
  BenchOptions options;
  FlagSet flags("lockstep bench", "Loads an OpenAI-compatible server, and times its replies.");
  AddBenchFlags(flags, options);
  if (!flags.Parse(arguments)) return EXIT_SUCCESS;
  if (!options.url) throw ConfigError("Name the server, as in --url http://localhost:8000.");
  if (const auto& key = options.client.api_key; key && EscapeControls(*key) != *key) {
    throw ConfigError("The API key holds a line break or another control character. Remove it.");
  }

  bench::Workload& workload = options.workload;
  workload.kind = ChooseKind(options);
  const bench::Load load = ChooseLoad(options);
  const bench::Target target(*options.url, options.client);
  workload.model = target.ChooseModel(options.model);

  const bench::Run run = bench::ApplyLoad(target, workload, load);
  const bench::Summary summary = bench::Summarize(run);
  const bench::Report report{workload, load, run, summary};
  fmt::print("{}", options.json ? report.AsJson() : report.AsText());
  if (run.interrupted) return kInterrupted;
  return summary.failed > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace lockstep
