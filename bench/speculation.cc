#include <string>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "benchmarks.h"
#include "harness/transcript.h"
#include "statistics.h"
#include "workload.h"

namespace lockstep::bench {
namespace {

struct TimedTask {
  test::Transcript reply;
  Series speedup;
};

test::Transcript ServeAlone(Server& server, const Request& request) {
  return test::Serve(server.engine, {&request, 1}, 1).front();
}

Request CutTo(Request request, int max_tokens) {
  request.stopping.max_tokens = max_tokens;
  return request;
}

// A reply that holds its quoted text unchanged is no edit.
bool IsVerbatim(const Task& task, const test::Transcript& reply) {
  return !task.quoted.empty() && reply.text.find(task.quoted) != std::string::npos;
}

}  // namespace

void BenchmarkSpeculation(const ServiceOptions& options, const std::filesystem::path& prompts,
                          int rounds) {
  Server drafting(options);
  Server plain(WithoutSpeculation(options));
  const std::vector<Task> tasks = ReadTasks(prompts, plain.model);
  // The first steps fault in memory, and set the engines' first idea of what a step costs.
  for (Server* server : {&plain, &drafting}) ServeAlone(*server, CutTo(tasks.front().request, 2));

  std::vector<TimedTask> timed(tasks.size());
  Series plain_rate;
  Series speedup;
  Series after_prompts;
  double plain_total = 0;
  double drafting_total = 0;
  const int pairs = rounds * Count(tasks);
  for (int pair = 0; pair < pairs; ++pair) {
    const Request& request = tasks[pair % tasks.size()].request;
    TimedTask& own = timed[pair % tasks.size()];
    test::Transcript expected;
    const auto [without, with] = TimePair(
        pair, [&] { expected = ServeAlone(plain, request); },
        [&] { own.reply = ServeAlone(drafting, request); });
    const auto difference = test::Difference(own.reply, expected);
    if (difference) throw Error("Speculation changed a reply: {}.", *difference);
    const double prompt = SecondsFor([&] { ServeAlone(plain, CutTo(request, 1)); });
    own.speedup.Add(without / with);
    speedup.Add(without / with);
    after_prompts.Add((without - prompt) / (with - prompt));
    plain_rate.Add(expected.usage.completion_tokens / without);
    plain_total += without;
    drafting_total += with;
  }

  PrintHeading(options, drafting.model, prompts, 1, pairs);
  fmt::print("  tokens  accepted  rejected  verbatim  speed-up\n");
  for (int i = 0; i < Count(tasks); ++i) {
    const auto& [reply, own_speedup] = timed[i];
    LogDebug("{}", reply.text);
    fmt::print("  {:6}  {:8}  {:8}  {:>8}  {}\n", reply.usage.completion_tokens,
               reply.usage.accepted_draft_tokens, reply.usage.rejected_draft_tokens,
               IsVerbatim(tasks[i], reply) ? "yes" : "no", own_speedup.Summary(2));
  }
  fmt::print("  without speculation, tokens/s     {}\n", plain_rate.Summary(1));
  fmt::print("  speed-up of a pair                {}\n", speedup.Summary(2));
  fmt::print("  the same, less the prompts' time  {}\n", after_prompts.Summary(2));
  fmt::print("  speed-up of all pairs together    {:.2f}\n", plain_total / drafting_total);
}

}  // namespace lockstep::bench
