#include <exception>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "attention.h"
#include "base/json.h"
#include "base/log.h"
#include "benchmarks.h"
#include "cli/parsing/flag_set.h"
#include "cli/parsing/flag_values.h"
#include "machine.h"
#include "stand_in.h"
#include "workers/rank_main.h"

namespace lockstep::bench {
namespace {

struct Settings {
  std::vector<std::string> names{"steps", "editing"};
  int threads = 2;
  int rounds = 5;
  std::string shape = "bench/shapes/qwen3-0.6b";
  std::optional<Quantization> quantization;
  std::string overrides;
  std::string model = "HuggingFaceTB/SmolLM2-135M-Instruct";
  SpeculativeConfig speculation = ParseSpeculativeConfig(Json::object());
  bool useless_drafter = false;
  int streams = 1;
  std::string prompts;
  std::string chat_template;
};

void AddFlags(FlagSet& flags, Settings& settings) {
  const auto into = [](std::string& field) { return [&field](Text text) { field = text; }; };
  const auto count = [](int& field) { return [&field](Text text) { field = ReadInt(text, 1); }; };
  flags.Group("Benchmarks");
  flags.Values(
      "NAME", "",
      "steps, attention, ranks, idle, editing, chat, constraints or requests (default: steps "
      "editing)",
      [&](const std::vector<std::string>& names) {
        const std::set<std::string> known{"steps",   "attention", "ranks",       "idle",
                                          "editing", "chat",      "constraints", "requests"};
        for (Text name : names) {
          if (!known.contains(name)) throw Error("there is no benchmark \"{}\". See --help.", name);
        }
        settings.names = names;
      });
  flags.Value("--threads", "N", "Compute threads (default: 2)", count(settings.threads));
  flags.Value("--rounds", "N",
              "steps, ranks and constraints run several times as many (default: 5)",
              count(settings.rounds));
  flags.Value("--shape", "FOLDER",
              "steps and ranks: it has a config.json (default: " + settings.shape + ")",
              into(settings.shape));
  flags.Value("--quantization", "NAME",
              "none, int8 or int4 (default: int8 for steps and ranks, else none)", [&](Text text) {
                settings.quantization =
                    ReadChoice<Quantization>(text, {{"none", Quantization::kNone},
                                                    {"int8", Quantization::kInt8},
                                                    {"int4", Quantization::kInt4}});
              });
  flags.Value("--hf-overrides", "JSON", "steps and ranks: patches the config",
              into(settings.overrides));
  flags.Value("--model", "MODEL", "The others: a chat model (default: " + settings.model + ")",
              into(settings.model));
  flags.Value("--speculative-config", "JSON", "As for lockstep serve",
              [&](Text text) { settings.speculation = ParseSpeculativeConfig(ParseJson(text)); });
  flags.Switch("--useless-drafter", "Add an EAGLE-3 head with random weights",
               [&] { settings.useless_drafter = true; });
  flags.Value("--streams", "N", "editing and chat: requests at once (default: 1)",
              count(settings.streams));
  flags.Value("--prompts", "FILE",
              "editing and chat: other prompts, in the format of bench/prompts",
              into(settings.prompts));
  flags.Value("--chat-template", "FILE", "requests: a template in place of the model's",
              into(settings.chat_template));
  flags.Switch("--verbose", "Log the replies", [] { SetLogLevel(LogLevel::kDebug); });
}

std::unique_ptr<Runner> LoadOrStandIn(const std::filesystem::path& folder,
                                      const ExecutorOptions& options, const RankGroup& ranks) {
  if (folder != kStandInFolder) return LoadRunner(folder, options, ranks);
  return CreateStandIn(options.batch_limits().sequences, options.max_model_len.value());
}

int Main(int argc, char** argv) {
  Settings settings;
  FlagSet flags("./run benchmark",
                "Times the engine. Each figure is a median, with its quartiles.");
  AddFlags(flags, settings);
  if (!flags.Parse({argv + 1, argv + argc})) return 0;

  const int threads = settings.threads;
  const int rounds = settings.rounds;
  ServiceOptions served{
      .model = settings.model,
      .executor = {.quantization = settings.quantization.value_or(Quantization::kNone),
                   .threads = threads},
      .speculation = settings.speculation};
  const test::TempDir head;
  if (settings.useless_drafter) {
    WriteRandomEagle3(ResolveModel(served.model, HubFiles::kMetadata, {}), head);
    served.speculation.method = DraftMethod::kEagle3;
    served.speculation.model = head.path();
  }

  const ExecutorOptions shaped{.quantization = settings.quantization.value_or(Quantization::kInt8),
                               .hf_overrides = settings.overrides,
                               .threads = threads};
  fmt::print("{}, {} threads, {}\n", CpuName(), threads, NameOf(cpu::ChooseIsa()));
  for (const std::string& name : settings.names) {
    if (name == "steps") {
      BenchmarkSteps(settings.shape, shaped, 6 * rounds);
    } else if (name == "attention") {
      BenchmarkAttention(threads, 2 * rounds - 1);
    } else if (name == "ranks") {
      BenchmarkRanks(settings.shape, shaped, 16 * rounds);
    } else if (name == "idle") {
      BenchmarkIdle(settings.speculation, 2 * rounds);
    } else if (name == "requests") {
      BenchmarkRequests(ResolveModel(served.model, HubFiles::kMetadata, {}), settings.chat_template,
                        3 * rounds);
    } else if (name == "constraints") {
      BenchmarkConstraints(served, 3 * rounds);
    } else {
      const std::string prompts =
          settings.prompts.empty() ? "bench/prompts/" + name + ".json" : settings.prompts;
      settings.streams == 1 ? BenchmarkSpeculation(served, prompts, rounds)
                            : BenchmarkLoad(served, prompts, settings.streams, rounds);
    }
  }
  return 0;
}

}  // namespace
}  // namespace lockstep::bench

int main(int argc, char** argv) try {
  if (lockstep::IsRank({argv, argv + argc})) lockstep::RunRank(lockstep::bench::LoadOrStandIn);
  return lockstep::bench::Main(argc, argv);
} catch (const std::exception& error) {
  lockstep::Log(lockstep::LogLevel::kError, error.what());
  return 1;
}
