#include "cli/check/trial.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "cli/check/outcome.h"
#include "cli/check/pairs.h"

namespace lockstep::check {
namespace {

// With fewer, one side would go first more often, and nothing would show the spread.
constexpr int kLeastPairs = 4;

// Each request has a salt of its own, so it finds neither a prefix nor a reply to recite.
std::vector<Outcome> RunUncached(Engine& engine, const std::vector<Case>& cases, const Wave& wave,
                                 int turn, bool plainly) {
  std::vector<Request> requests;
  for (const int index : wave) {
    Request& request = requests.emplace_back(cases[index].request);
    request.cache_key.salt = fmt::format("lockstep trial {} {} {}", turn, requests.size(), plainly);
    if (plainly) request.num_speculative_tokens = 0;
  }
  return RunTogether(engine, std::move(requests));
}

Seconds FirstToLastToken(const std::vector<Outcome>& outcomes) {
  return std::ranges::max_element(outcomes, {}, &Outcome::last_update)->last_update -
         std::ranges::min_element(outcomes, {}, &Outcome::first_update)->first_update;
}

}  // namespace

Trial RunTrial(const std::string& name, Executor& executor, const Vocabulary& vocabulary,
               const EngineOptions& options, const std::vector<Case>& cases, int concurrency) {
  Trial trial{.pass = {name}};
  // The engine's thread adds to the tally only before the replies that this thread waits for.
  Engine engine(executor, vocabulary, options, [&](const EngineReport& report) {
    for (const DraftOutcome& draft : report.drafts) trial.pass.drafts.Add(draft);
  });
  WarmUp(engine, cases.front().request);
  const int requests = std::max(RoundUp(Count(cases), concurrency), kLeastPairs * concurrency);
  const std::vector<Wave> waves = MakeWaves(Count(cases), requests, concurrency);
  for (int turn = 0; turn < Count(waves); ++turn) {
    LogInfo("Timing {}, {} of {}.", name, turn + 1, waves.size());
    const Wave& wave = waves[turn];
    std::vector<Outcome> plain;
    std::vector<Outcome> configured;
    RunPair(
        turn, [&] { plain = RunUncached(engine, cases, wave, turn, true); },
        [&] { configured = RunUncached(engine, cases, wave, turn, false); });

    Timing timing{.plain = FirstToLastToken(plain), .configured = FirstToLastToken(configured)};
    for (int i = 0; i < Count(wave); ++i) {
      timing.tokens += std::max(0, plain[i].whole.usage.completion_tokens - 1);
      if (auto what = FindDifference(configured[i].whole, plain[i].whole)) {
        trial.differences.push_back({cases[wave[i]].name, name, std::move(*what)});
      }
    }
    trial.pass.replies += Count(wave);
    if (timing.tokens == 0) continue;
    trial.pass.timing += timing;
    trial.speed_ups.push_back(timing.speed_up());
  }
  return trial;
}

}  // namespace lockstep::check
