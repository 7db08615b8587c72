#include "server/serve.h"

#include <sys/resource.h>

#include <csignal>
#include <string>

#include "base/log.h"
#include "engine/engine.h"
#include "server/http_server.h"
#include "server/metrics.h"
#include "server/stats_log.h"
#include "server/task_queue.h"

namespace lockstep {
namespace {

// More than one, so that streams go on while a huge reply is being serialised.
constexpr int kWriterThreads = 2;

void PrepareProcess() {
  std::signal(SIGPIPE, SIG_IGN);
  // The usual soft limit, 1024, is less than one busy client's pool of connections.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

GenerationDefaults ReadDefaults(const GenerationConfigOptions& options, const ServedModel& model) {
  GenerationDefaults defaults;
  if (options.read_file) defaults = ReadGenerationDefaults(options.folder.value_or(model.folder));
  if (options.overrides) defaults.Merge(*options.overrides, "--override-generation-config");

  std::string list;
  const auto mention = [&](const char* name, const auto& value) {
    if (value) list += fmt::format("{}{} {}", list.empty() ? "" : ", ", name, *value);
  };
  mention("temperature", defaults.temperature);
  mention("top_p", defaults.top_p);
  mention("top_k", defaults.top_k);
  mention("min_p", defaults.min_p);
  mention("repetition_penalty", defaults.repetition_penalty);
  mention("max_new_tokens", defaults.max_new_tokens);
  if (!list.empty()) LogInfo("The generation config sets {}.", list);
  return defaults;
}

void LogSpeculation(const SpeculativeConfig& config) {
  if (!config.enabled()) return LogInfo("Speculation is off.");
  LogInfo(
      "Speculation is on, as it is by default: {}. It never changes a reply. To turn it off, pass "
      R"(--speculative-config '{{"num_speculative_tokens": 0}}'.)",
      Describe(config));
}

// Stops the writers on the way out. They call the engine, so they must not run once it is gone;
// and it posts to them as it goes, so they must exist until then.
struct StopOnExit {
  ~StopOnExit() { queue.Stop(); }
  TaskQueue& queue;
};

}  // namespace

void Serve(const ServeOptions& options) {
  PrepareProcess();
  HttpServer http(options.host, options.port);  // First: a busy port should not cost a download.
  const ServedModel model = LoadModel(options.model);
  const ExecutorInfo& info = model.executor->info();
  const GenerationDefaults defaults = ReadDefaults(options.generation, model);
  const ChatPrompter chat(model.tokenizer_config, options.chat);
  LogSpeculation(options.engine.speculation);

  Metrics metrics(options.api.model_names.front(), info, options.engine);
  std::optional<StatsLog> stats;
  if (options.stats_interval) {
    stats.emplace(*options.stats_interval, options.engine.speculation.num_speculative_tokens);
  }
  const auto observe = [&](const EngineReport& report) {
    metrics.Record(report);
    if (stats) stats->Record(report);
  };

  TaskQueue writers(kWriterThreads);
  EngineOptions engine_options = options.engine;
  engine_options.eos_tokens = model.eos_tokens;
  Engine engine(*model.executor, model.tokenizer->vocabulary(), engine_options, observe);
  const ApiContext context{.options = options.api,
                           .model = options.model.model,
                           .fingerprint = info.fingerprint,
                           .limits = engine.limits(),
                           .defaults = defaults,
                           .tokenizer = *model.tokenizer,
                           .chat = chat};
  Router router(options.router, context, {engine, writers, metrics});
  const StopOnExit stop_writers{writers};
  http.Run(router, [&] {
    LogInfo("Serving {} on {}", options.api.model_names.front(), http.url());
    LogInfo("Application startup complete.");
  });
  LogInfo("Shutting down.");
}

}  // namespace lockstep
