#include "server/serve.h"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <optional>
#include <thread>

#include "base/log.h"
#include "base/log_output.h"
#include "base/system.h"
#include "engine/engine.h"
#include "server/backlog.h"
#include "server/exposure.h"
#include "server/heap.h"
#include "server/http/http_server.h"
#include "server/task_queue.h"
#include "server/telemetry/metrics.h"
#include "server/telemetry/server_info.h"
#include "server/telemetry/start_summary.h"
#include "server/telemetry/stats_log.h"
#include "service/service.h"

namespace lockstep {
namespace {

// One client can keep two writers busy, so a third is left for the others.
constexpr int kWriterThreads = 3;

void PrepareProcess() {
  ConfigureHeap();
  std::signal(SIGPIPE, SIG_IGN);
  StopWaitingForLog();
  // The usual soft limit, 1024, is less than one busy client's pool of connections.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

// The workers get the server's limit on a step, and end the server if they cannot be restarted.
ServiceOptions Supervised(const ServeOptions& options) {
  ServiceOptions service = options.service;
  if (!service.workers) return service;
  service.workers->stall_timeout = options.backlog.stall_timeout;
  service.workers->on_failure = [] {
    std::this_thread::sleep_for(Seconds(1));  // For open requests to get their 503.
    std::raise(SIGTERM);
  };
  return service;
}

// By default there is room for the replies of all that can run at once, beside a full queue.
BacklogOptions WithMemoryLimit(const ServeOptions& options, const ExecutorInfo& info) {
  constexpr std::int64_t kLeastBytes = 256 << 20;
  constexpr std::int64_t kBytesPerToken = 512;
  const std::int64_t running_tokens =
      std::min(std::int64_t{info.cache.blocks} * info.cache.block_size,
               std::int64_t{info.batch.sequences} * info.max_model_len);
  BacklogOptions backlog = options.backlog;
  if (!backlog.max_bytes)
    backlog.max_bytes = std::max(kLeastBytes, kBytesPerToken * running_tokens);
  return backlog;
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
  HttpServer http(ListeningOptions(options));  // First, so that a busy port costs no download.
  if (!http.is_local() && !IsGuarded(options)) {
    LogWarning(
        "Anyone who can reach {} can use the model. Pass --api-key, or --host 127.0.0.1 to keep "
        "the server local.",
        http.url());
  }
  const Service service(Supervised(options));
  const ServedModel& model = service.model();

  Backlog backlog(WithMemoryLimit(options, model.executor->info()));
  Metrics metrics(options.metrics, options.service.api.model_names.front(), model.executor->info(),
                  service.engine_options());
  std::optional<StatsLog> stats;
  if (options.stats_interval) {
    stats.emplace(*options.stats_interval, options.service.speculation.num_speculative_tokens);
  }
  const auto observe = [&](const EngineReport& report) {
    backlog.Record(report);
    metrics.Record(report);
    if (stats) stats->Record(report);
  };

  TaskQueue writers(kWriterThreads);
  Engine engine(*model.executor, model.vocabulary(), service.engine_options(), observe);
  const ApiContext context = service.context();
  const RequestLog request_log{options.request_log, model.vocabulary()};
  RouterOptions routes = options.router;
  routes.settings =
      DescribeSettings(options.service, model.executor->info(), service.engine_options());
  Router router(routes, context, {engine, writers, metrics, backlog, *model.executor, request_log});
  Gateway gateway(GatewayOptionsFor(options, http), router);
  const StopOnExit stop_writers{writers};
  http.Run(gateway, [&] { LogStartSummary(options, service, context.fingerprint, http.url()); });
  const ExecutorHealth health = model.executor->health();
  if (health.state == ExecutorHealth::State::kFailed) throw Error("{}", health.reason);
  LogInfo("Shutting down.");
  // The engine waits for the step under way, which a stuck worker may never finish, so a second
  // signal ends the process at once.
  for (const int signal : {SIGINT, SIGTERM}) {
    std::signal(signal, [](int) { std::_Exit(EXIT_SUCCESS); });
  }
}

}  // namespace lockstep
