#include <span>
#include <vector>

#include "base/error.h"
#include "benchmarks.h"
#include "engine/engine_core.h"
#include "engine/lookups.h"
#include "harness/transcript.h"
#include "statistics.h"
#include "workload.h"

namespace lockstep::bench {
namespace {

// Under load the two engines differ by a percent or so, while a shared host's speed moves by a
// tenth within seconds. So they take turns this often.
constexpr Seconds kTurn{0.1};

// An engine without a thread, which runs only when it is given a turn.
class Contestant {
 public:
  explicit Contestant(const ServiceOptions& options)
      : model_(LoadModel(options)),
        core_(*model_.executor, model_.vocabulary(),
              {.speculation = options.speculation,
               .enable_prefix_caching = false,
               .eos_tokens = model_.eos_tokens},
              {.lookups = CreateLookups(options.speculation,
                                        model_.executor->info().drafter.has_value())}) {}

  const ServedModel& model() const { return model_; }
  std::span<const test::Transcript> replies() const { return replies_; }
  double seconds() const { return seconds_; }  // Of its turns since Start.
  bool done() const { return core_.idle(); }

  void Start(std::span<const Request> requests) {
    replies_ = std::vector<test::Transcript>(requests.size());
    seconds_ = 0;
    for (int i = 0; i < Count(requests); ++i) {
      core_.Add(
          RequestId{next_id_++}, requests[i],
          [this, i](const Update& update) { replies_[i].Add(update); }, SteadyNow());
    }
  }

  void TakeTurn() {
    const Seconds end = SteadyNow() + kTurn;
    seconds_ += SecondsFor([&] {
      while (!done() && SteadyNow() < end) core_.Step();
    });
  }

 private:
  std::vector<test::Transcript> replies_;
  ServedModel model_;
  EngineCore core_;
  int next_id_ = 0;
  double seconds_ = 0;
};

// The one that has had less time goes next, since a step may be longer than a turn.
void Race(Contestant& first, Contestant& second, std::span<const Request> requests) {
  first.Start(requests);
  second.Start(requests);
  while (!first.done() || !second.done()) {
    const bool first_is_due =
        second.done() || (!first.done() && first.seconds() <= second.seconds());
    (first_is_due ? first : second).TakeTurn();
  }
  for (int i = 0; i < Count(requests); ++i) {
    const auto difference = test::Difference(first.replies()[i], second.replies()[i]);
    if (difference) throw Error("Speculation changed a reply: {}.", *difference);
  }
}

}  // namespace

void BenchmarkLoad(const ServiceOptions& options, const std::filesystem::path& prompts, int streams,
                   int rounds) {
  Contestant drafting(options);
  Contestant plain(WithoutSpeculation(options));
  const std::vector<Task> tasks = ReadTasks(prompts, plain.model());
  Race(plain, drafting, {&tasks.front().request, 1});  // Neither engine is new when it is timed.

  Series plain_rate;
  Series speedup;
  Series accepted;
  for (int round = 0; round < rounds; ++round) {
    std::vector<Request> requests;
    for (int i = round * streams; Count(requests) < streams; ++i) {
      requests.push_back(tasks[i % tasks.size()].request);
      requests.back().sampling.seed = i;
    }
    Race(plain, drafting, requests);
    const Usage usage = test::TotalUsage(drafting.replies());
    plain_rate.Add(usage.completion_tokens / plain.seconds());
    speedup.Add(plain.seconds() / drafting.seconds());
    accepted.Add(100.0 * usage.accepted_draft_tokens / usage.completion_tokens);
  }

  PrintHeading(options, drafting.model(), prompts, streams, rounds);
  fmt::print("  without speculation, tokens/s     {}\n", plain_rate.Summary(1));
  fmt::print("  tokens that were drafted, %       {}\n", accepted.Summary(1));
  fmt::print("  speed-up of a pair                {}\n", speedup.Summary(3));
}

}  // namespace lockstep::bench
