#include "cli/check/comparison.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "base/log.h"
#include "cli/check/hidden_drafter.h"
#include "cli/check/outcome.h"
#include "cli/check/pairs.h"
#include "cli/check/trial.h"
#include "engine/engine.h"

namespace lockstep::check {
namespace {

// Shorter matches occur at nearly every step, and would make every step a long draft.
constexpr int kPinnedLookup = 3;

// An adaptive length hides a bad drafter by pausing it, and flatters a middling one by drafting
// only where it is sure.
EngineOptions Pinned(EngineOptions options) {
  SpeculativeConfig& config = options.speculation;
  config.adaptive = false;
  config.prompt_lookup_min =
      std::clamp(kPinnedLookup, config.prompt_lookup_min, config.prompt_lookup_max);
  return options;
}

class Comparison {
 public:
  Comparison(Executor& executor, const Vocabulary& vocabulary, const std::vector<Case>& cases,
             int concurrency)
      : executor_(executor), vocabulary_(vocabulary), cases_(cases), concurrency_(concurrency) {}

  Findings Run(const EngineOptions& options) && {
    StartEngine(options);
    WarmUp(engine_.value(), cases_.front().request);
    for (int i = 0; i < Count(cases_); ++i) RunAlone(i);
    const std::vector<Wave> waves =
        MakeWaves(Count(cases_), std::max(Count(cases_), concurrency_), concurrency_);
    for (int i = 0; i < Count(waves); ++i) {
      LogInfo("Under load, {} of {}: {} requests at once.", i + 1, waves.size(), waves[i].size());
      RunLoaded(waves[i], i);
    }
    if (options.speculation.enabled()) {
      StartEngine(Pinned(options));
      for (int i = 0; i < Count(waves); ++i) {
        LogInfo("With the length of drafts pinned, {} of {}.", i + 1, waves.size());
        RunPinned(waves[i]);
      }
    }
    engine_.reset();
    return std::move(findings_);
  }

 private:
  // An engine takes the executor's whole cache for its own, so the last one ends first.
  void StartEngine(const EngineOptions& options) {
    engine_.emplace(executor_, vocabulary_, options, [this](const EngineReport& report) {
      for (const DraftOutcome& draft : report.drafts) tally_->Add(draft);
    });
  }

  // With a salt of its own, a case finds nothing in the cache but what it left there itself, and
  // no reply that a lookup could recite.
  Request Salted(int index) const {
    Request request = cases_[index].request;
    request.cache_key.salt = fmt::format("lockstep check {}", index);
    return request;
  }

  Request Plain(int index) const {
    Request request = Salted(index);
    request.num_speculative_tokens = 0;
    return request;
  }

  void RunAlone(int index) {
    const Case& each = cases_[index];
    LogInfo("Alone, {} of {}: {}", index + 1, cases_.size(), each.name);
    tally_ = &findings_.alone.drafts;
    Outcome plain;
    Outcome configured;
    RunPair(
        index, [&] { plain = RunTogether(*engine_, {Plain(index)}).front(); },
        [&] { configured = RunTogether(*engine_, {each.request}).front(); });

    const Usage usage = plain.whole.usage;
    const Timing timing{.tokens = std::max(0, usage.completion_tokens - 1),
                        .plain = plain.last_update - plain.first_update,
                        .configured = configured.last_update - configured.first_update};
    findings_.alone.timing += timing;
    findings_.cases.push_back({each.name, usage.prompt_tokens, usage.completion_tokens, timing});
    plain_.push_back(std::move(plain.whole));
    Compare(index, configured, findings_.alone.name);
    ++findings_.alone.replies;
  }

  // Both sides find their prompts in the cache, so this tests hits and times mostly decoding.
  void RunLoaded(const Wave& wave, int turn) {
    std::vector<Request> plain;
    std::vector<Request> configured;
    Timing timing;
    for (const int index : wave) {
      plain.push_back(Plain(index));
      configured.push_back(Salted(index));
      timing.tokens += plain_[index].usage.completion_tokens;
    }
    PassResult& pass = findings_.loaded;
    RunPair(
        turn, [&] { timing.plain = RunWave(wave, std::move(plain), pass, ", plainly"); },
        [&] { timing.configured = RunWave(wave, std::move(configured), pass); });
    pass.timing += timing;
  }

  // A repeated case would only count the same drafts again.
  void RunPinned(Wave wave) {
    wave.resize(std::min(wave.size(), cases_.size()));
    std::vector<Request> requests;
    for (const int index : wave) requests.emplace_back(Salted(index)).num_speculative_tokens = {};
    RunWave(wave, std::move(requests), findings_.pinned);
  }

  // Returns the time that it took.
  Seconds RunWave(const Wave& wave, std::vector<Request> requests, PassResult& pass,
                  const char* qualifier = "") {
    tally_ = &pass.drafts;
    const Seconds start = SteadyNow();
    const std::vector<Outcome> outcomes = RunTogether(*engine_, std::move(requests));
    const Seconds time = SteadyNow() - start;
    for (int i = 0; i < Count(wave); ++i) Compare(wave[i], outcomes[i], pass.name + qualifier);
    pass.replies += Count(wave);
    return time;
  }

  void Compare(int index, const Outcome& outcome, const std::string& pass) {
    if (auto what = FindDifference(outcome.whole, plain_[index])) {
      findings_.differences.push_back({cases_[index].name, pass, std::move(*what)});
    }
  }

  Executor& executor_;
  const Vocabulary& vocabulary_;
  const std::vector<Case>& cases_;
  const int concurrency_;

  std::vector<Update> plain_;  // By case.
  Findings findings_;
  // The engine's thread adds to it, but only before the replies that this thread waits for.
  DraftTally* tally_ = nullptr;
  std::optional<Engine> engine_;
};

// The lookups draft beside any drafter, so only this pass shows what the drafter itself adds.
void TimeLookups(Executor& executor, const Vocabulary& vocabulary, EngineOptions options,
                 const std::vector<Case>& cases, Findings& findings) {
  HiddenDrafter hidden(executor);
  options.speculation = {};
  Trial trial = RunTrial(findings.lookups.name, hidden, vocabulary, options, cases, 1);
  findings.lookups = std::move(trial.pass);
  std::ranges::move(trial.differences, std::back_inserter(findings.differences));
}

}  // namespace

Findings RunComparison(Executor& executor, const Vocabulary& vocabulary,
                       const EngineOptions& options, const std::vector<Case>& cases,
                       int concurrency) {
  Findings findings = Comparison(executor, vocabulary, cases, concurrency).Run(options);
  const ExecutorInfo& info = executor.info();
  if (info.drafter) TimeLookups(executor, vocabulary, options, cases, findings);
  findings.drafter = info.drafter ? info.drafter->method : "";
  findings.speculates = options.speculation.enabled();
  findings.adaptive = options.speculation.adaptive;
  findings.concurrency = concurrency;
  return findings;
}

}  // namespace lockstep::check
