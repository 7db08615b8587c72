#include <span>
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

// Requests that run at once, and are timed together.
struct Group {
  std::vector<Request> requests;
  std::vector<const Task*> tasks;
  std::vector<test::Transcript> replies;
  Series speedup;
};

// Every task at least once. A task that comes again gets another seed.
std::vector<Group> MakeGroups(const std::vector<Task>& tasks, int streams) {
  std::vector<Group> groups(CeilDiv(Count(tasks), streams));
  for (int i = 0; i < Count(groups) * streams; ++i) {
    Group& group = groups[i / streams];
    group.tasks.push_back(&tasks[i % tasks.size()]);
    group.requests.push_back(group.tasks.back()->request);
    group.requests.back().sampling.seed = i;
  }
  return groups;
}

// Replies that hold their quoted text unchanged, which is no edit.
int CountVerbatim(const Group& group) {
  int verbatim = 0;
  for (int i = 0; i < Count(group.tasks); ++i) {
    const std::string& quoted = group.tasks[i]->quoted;
    verbatim += !quoted.empty() && group.replies[i].text.find(quoted) != std::string::npos ? 1 : 0;
    LogDebug("{}", group.replies[i].text);
  }
  return verbatim;
}

}  // namespace

void BenchmarkSpeculation(const ServiceOptions& options, const std::filesystem::path& prompts,
                          int streams, int rounds) {
  Server drafting(options);
  Server plain({.model = options.model,
                .executor = options.executor,
                .speculation = {.num_speculative_tokens = 0}});
  const std::vector<Task> tasks = ReadTasks(prompts, plain.model);
  std::vector<Group> groups = MakeGroups(tasks, streams);

  // The first steps fault in memory, and set the engines' first idea of what a step costs.
  std::vector<Request> warm_up{tasks.front().request};
  warm_up.front().stopping.max_tokens = 2;
  for (Server* server : {&plain, &drafting}) test::Serve(server->engine, warm_up, 1);

  Series plain_rate;
  Series speedup;
  Series after_prompts;
  double plain_total = 0;
  double drafting_total = 0;
  int pairs = 0;
  for (int round = 0; round < rounds; ++round) {
    for (Group& group : groups) {
      std::vector<test::Transcript> expected;
      const auto [without, with] = TimePair(
          pairs++, [&] { expected = test::Serve(plain.engine, group.requests, streams); },
          [&] { group.replies = test::Serve(drafting.engine, group.requests, streams); });
      for (int i = 0; i < streams; ++i) {
        const auto difference = test::Difference(group.replies[i], expected[i]);
        if (difference) throw Error("Speculation changed a reply: {}.", *difference);
      }
      group.speedup.Add(without / with);
      speedup.Add(without / with);
      plain_rate.Add(test::TotalUsage(expected).completion_tokens / without);
      plain_total += without;
      drafting_total += with;
      if (streams > 1) continue;  // Prompts and replies share their steps.
      std::vector<Request> first_tokens = group.requests;
      for (Request& request : first_tokens) request.stopping.max_tokens = 1;
      const double prompt = SecondsFor([&] { test::Serve(plain.engine, first_tokens, streams); });
      after_prompts.Add((without - prompt) / (with - prompt));
    }
  }

  const auto& loaded = drafting.model.executor->info().drafter;
  fmt::print("\n{} on {}, whole requests, {} at once, {} pairs\n  {}\n", prompts.string(),
             options.model, streams, pairs,
             Describe(options.speculation, loaded ? loaded->method : ""));
  fmt::print("  tokens  accepted  rejected  verbatim  speed-up\n");
  for (const Group& group : groups) {
    const Usage usage = test::TotalUsage(group.replies);
    fmt::print("  {:6}  {:8}  {:8}  {:8}  {}\n", usage.completion_tokens,
               usage.accepted_draft_tokens, usage.rejected_draft_tokens, CountVerbatim(group),
               group.speedup.Summary(2));
  }
  fmt::print("  without speculation, tokens/s     {}\n", plain_rate.Summary(1));
  fmt::print("  speed-up of a pair                {}\n", speedup.Summary(2));
  if (streams == 1)
    fmt::print("  the same, less the prompts' time  {}\n", after_prompts.Summary(2));
  fmt::print("  speed-up of all pairs together    {:.2f}\n", plain_total / drafting_total);
}

}  // namespace lockstep::bench
