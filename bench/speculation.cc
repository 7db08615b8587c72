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
  Server plain({.model = options.model, .executor = options.executor});
  const std::vector<Task> tasks = ReadTasks(prompts, plain.model);
  std::vector<Group> groups = MakeGroups(tasks, streams);

  Series plain_rate;
  Series overall;
  Series after_prompts;
  for (int round = 0; round < rounds; ++round) {
    double plain_total = 0;
    double drafting_total = 0;
    double prompts_total = 0;
    int tokens = 0;
    for (Group& group : groups) {
      std::vector<test::Transcript> expected;
      const auto [without, with] = TimePair(
          round, [&] { expected = test::Serve(plain.engine, group.requests, streams); },
          [&] { group.replies = test::Serve(drafting.engine, group.requests, streams); });
      for (int i = 0; i < streams; ++i) {
        const auto difference = test::Difference(group.replies[i], expected[i]);
        if (difference) throw Error("Speculation changed a reply: {}.", *difference);
      }
      group.speedup.Add(without / with);
      std::vector<Request> first_tokens = group.requests;
      for (Request& request : first_tokens) request.stopping.max_tokens = 1;
      prompts_total += SecondsFor([&] { test::Serve(plain.engine, first_tokens, streams); });
      plain_total += without;
      drafting_total += with;
      tokens += test::TotalUsage(expected).completion_tokens;
    }
    plain_rate.Add(tokens / plain_total);
    overall.Add(plain_total / drafting_total);
    after_prompts.Add((plain_total - prompts_total) / (drafting_total - prompts_total));
  }

  const auto& loaded = drafting.model.executor->info().drafter;
  fmt::print("\n{} on {}, whole requests, {} at once, {} rounds\n  {}\n", prompts.string(),
             options.model, streams, rounds,
             Describe(options.speculation, loaded ? loaded->method : ""));
  fmt::print("  tokens  accepted  rejected  verbatim  speed-up\n");
  for (const Group& group : groups) {
    const Usage usage = test::TotalUsage(group.replies);
    fmt::print("  {:6}  {:8}  {:8}  {:8}  {}\n", usage.completion_tokens,
               usage.accepted_draft_tokens, usage.rejected_draft_tokens, CountVerbatim(group),
               group.speedup.Summary(2));
  }
  fmt::print("  without speculation, tokens/s     {}\n", plain_rate.Summary(1));
  fmt::print("  speed-up with it, over all        {}\n", overall.Summary(2));
  fmt::print("  the same, less the prompts' time  {}\n", after_prompts.Summary(2));
}

}  // namespace lockstep::bench
