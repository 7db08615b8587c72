#include <future>
#include <memory>
#include <vector>

#include "benchmarks.h"
#include "engine/engine.h"
#include "stand_in.h"
#include "statistics.h"
#include "workers/worker_executor.h"

namespace lockstep::bench {
namespace {

constexpr int kIdleStreams = 64;
constexpr int kIdleContext = 32'768;
constexpr int kWarmUpSteps = 100;
constexpr int kTimedSteps = 300;
constexpr int kRoomToDecode = 16 * 1024;

struct Window {
  double idle_percent = 0;
  double tokens_per_step = 0;  // Of each stream.
};

Request StandInRequest(std::uint64_t seed, bool constrained) {
  Request request{.sampling = {.seed = seed}, .stopping = {.max_tokens = kRoomToDecode}};
  if (constrained) request.grammar = CreateStandInGrammar();
  for (int position = 0; position < kIdleContext; ++position) {
    request.prompt.tokens.push_back(StandInToken(seed, position));
  }
  return request;
}

// Times the steps that follow once every stream decodes.
Window MeasureWindow(Executor& executor, const Vocabulary& vocabulary, const EngineOptions& options,
                     bool constrained) {
  std::promise<Window> window;
  int decoding = 0;
  int steps = -kWarmUpSteps;
  double tokens = 0;
  Seconds began{};
  Engine engine(executor, vocabulary, options, [&](const EngineReport& report) {
    decoding += Count(report.first_token_times);
    if (decoding < kIdleStreams || report.generated_tokens == 0) return;
    if (++steps == 0) began = SteadyNow();
    if (steps > 0) tokens += report.generated_tokens;
    if (steps != kTimedSteps) return;
    window.set_value({100 * (1 - kTimedSteps * kStandInStep / (SteadyNow() - began)),
                      tokens / kTimedSteps / kIdleStreams});
  });
  for (int stream = 0; stream < kIdleStreams; ++stream) {
    engine.Submit(StandInRequest(stream, constrained), [](const Update& /*update*/) {});
  }
  return window.get_future().get();
}

void CompareScheduling(Executor& executor, const Vocabulary& vocabulary, EngineOptions options,
                       bool constrained, int rounds) {
  struct Figures {
    Series idle;
    Series tokens;
  };
  Figures overlapped;
  Figures serial;
  for (int turn = 0; turn < 2 * rounds; ++turn) {
    options.async_scheduling = turn % 2 == 0;
    const Window window = MeasureWindow(executor, vocabulary, options, constrained);
    Figures& figures = options.async_scheduling ? overlapped : serial;
    figures.idle.Add(window.idle_percent);
    figures.tokens.Add(window.tokens_per_step);
  }
  fmt::print("  device idle, %                    {}\n", overlapped.idle.Summary(1));
  fmt::print("  tokens of a stream in a step      {}\n", overlapped.tokens.Summary(2));
  fmt::print("  with --no-async-scheduling, idle  {}\n", serial.idle.Summary(1));
  fmt::print("  and tokens                        {}\n", serial.tokens.Summary(2));
}

}  // namespace

void BenchmarkIdle(const SpeculativeConfig& speculation, int rounds) {
  const std::unique_ptr<Executor> executor = CreateWorkerExecutor(
      kStandInFolder, {.max_model_len = kIdleContext + kRoomToDecode, .max_num_seqs = kIdleStreams},
      {});
  const Vocabulary vocabulary(
      std::vector<Vocabulary::Entry>(executor->info().vocab_size, {" word"}));
  // The stand-in reads prompts at once, and so may the scheduler. The engine is told that rows
  // are nearly free, as they are here, so that it drafts for every stream from the first step.
  EngineOptions options{
      .scheduler = {.max_num_batched_tokens = 2 * kIdleContext, .max_prefill_stall = Seconds(1e6)},
      .speculation = speculation,
      .fixed_costs = FixedCosts{kStandInStep, Seconds(1e-4), Seconds(1e-7)}};

  fmt::print(
      "\nA stand-in in a worker, with steps of {} ms: {} streams after {} tokens, drafts of up to "
      "{}, {} rounds of {} steps\n",
      kStandInStep.count() * 1e3, kIdleStreams, kIdleContext, speculation.num_speculative_tokens,
      rounds, kTimedSteps);
  CompareScheduling(*executor, vocabulary, options, /*constrained=*/false, rounds);

  fmt::print("With rows of 1 us, at which the drafter is not worth its reading of most prompts\n");
  options.fixed_costs->row = Seconds(1e-6);
  CompareScheduling(*executor, vocabulary, options, /*constrained=*/false, rounds);

  fmt::print("Without drafts, and with a grammar for each stream whose mask takes {:.0f} us\n",
             kStandInMask.count() * 1e6);
  options.speculation.num_speculative_tokens = 0;
  CompareScheduling(*executor, vocabulary, options, /*constrained=*/true, rounds);
}

}  // namespace lockstep::bench
