#include "simulator/simulation.h"

#include <algorithm>
#include <deque>
#include <iterator>
#include <memory>
#include <set>
#include <stdexcept>
#include <utility>
#include <vector>

#include "base/check.h"
#include "engine/engine_core.h"
#include "engine/resumable_requests.h"
#include "harness/callback_drafter.h"
#include "harness/hash_executor.h"
#include "harness/toy_grammar.h"
#include "harness/transcript.h"
#include "simulator/conversation.h"
#include "simulator/mortal_executor.h"
#include "simulator/scenario.h"

namespace lockstep::test {
namespace {

// The plainest configuration: alone, in one chunk and one block, with nothing shared or drafted.
Transcript RunAlone(const Scenario& scenario, const Request& request) {
  CacheLayout layout = scenario.cache;
  layout.block_size = scenario.max_model_len;
  layout.blocks = layout.groups();
  HashExecutor executor(layout, scenario.max_model_len);
  const EngineOptions plain{.enable_prefix_caching = false,
                            .logprobs_mode = scenario.engine.logprobs_mode,
                            .eos_tokens = scenario.engine.eos_tokens,
                            .async_scheduling = false};
  EngineCore core(executor, HashExecutor::vocabulary(), plain,
                  {.background = std::make_unique<InlineBackground>()});

  Transcript transcript;
  core.Add(RequestId{}, request, [&](const Update& update) { transcript.Add(update); }, {});
  while (!core.idle()) core.Step();
  return transcript;
}

class Simulation {
 public:
  Simulation(std::uint64_t seed, Coverage& coverage)
      : dice_(seed),
        coverage_(&coverage),
        scenario_(RandomScenario(dice_)),
        executor_([this] { return StartExecutor(); }),
        core_(executor_, HashExecutor::vocabulary(), scenario_.engine, MakeServices()),
        resumables_(core_, scenario_.max_model_len, scenario_.engine.input_timeout) {
    for (const char* event :
         {"replays of recurrent state", "listeners that threw", "steps that failed by chance",
          "drafters that threw", "late masks", "drafts by the executor", "workers that crashed",
          "appends to a running request", "appends behind another chunk",
          "appends to a parked request", "resumable requests that expired",
          "resumable requests that outgrew the context"}) {
      Note(event, 0);
    }
    executor_.is_killed = [this] { return Dies("workers killed during a call"); };
    executor_.crashes = [this] {
      const bool crashes = scenario_.death_odds > 0 && dice_.OneIn(2);
      Note("workers that crashed", crashes);
      return crashes;
    };
    executor_.is_back = [this] { return dice_.OneIn(2); };
  }

  void Run() {
    constexpr int kPatience = 100'000;
    const int requests = dice_.Between(2, 12);
    const int arrival_odds = dice_.Pick({2, 2, 6, 20});
    for (int step = 0; arrivals_ < requests || !live_.empty(); ++step) {
      CHECK(step < kPatience, "the engine makes no progress");
      while (arrivals_ < requests && (live_.empty() || dice_.OneIn(arrival_odds))) Arrive();
      if (dice_.OneIn(30)) Cancel(RequestId{dice_.Between(0, 4)});
      for (auto& [id, conversation] : conversations_) Converse(id, conversation);
      resumables_.Advance(now_);
      if (core_.idle()) now_ += Seconds(0.3);
      if (Dies("workers killed between steps")) executor_.Kill();
      caches_were_lost_ |= executor_.lost();
      core_.Step();
      core_.Audit();
      resumables_.Advance(now_);
      core_.Audit();
    }
    CHECK(core_.idle() && !resumables_.deadline(), "a request outlived its last update");
    CHECK(unreported_ == 0, "{} requests or chunks were not reported as finished", unreported_);
    CHECK(cache_usage_ == 0, "an idle engine holds blocks");
  }

 private:
  struct Client {
    Request request;
    Transcript expected;
    Transcript actual;
    bool cancelled = false;
    int updates_since_cancel = 0;
    int kept = 0;  // If it is a later segment, how much of its prompt the earlier ones left.
  };

  void Note(const char* event, int times = 1) { (*coverage_)[event] += times; }
  bool IsUnlucky() { return scenario_.fault_odds > 0 && dice_.OneIn(scenario_.fault_odds); }

  // Kills come in runs, with no step between them that could clear a suspect. There are only so
  // many, since a request may need a hundred steps to get back to where it was.
  bool Dies(const char* event) {
    constexpr int kMaxKills = 30;
    const bool dies = scenario_.death_odds > 0 && kills_ < kMaxKills &&
                      dice_.OneIn(kills_ % 5 == 0 ? scenario_.death_odds : 2);
    Note(event, dies);
    kills_ += dies ? 1 : 0;
    return dies;
  }

  std::unique_ptr<Executor> StartExecutor() {
    auto executor = std::make_unique<HashExecutor>(scenario_.cache, scenario_.max_model_len,
                                                   scenario_.drafter, [this] { return now_; });
    executor->on_submit = [this](const Step& step) {
      Note("steps that replayed, drafted and ran",
           !step.replays.empty() && !step.drafts.empty() && !step.spans.empty());
      Note("steps that only drafted", step.spans.empty());
      Note("steps whose masks followed", step.masks_follow);
      Note("steps without drafts whose masks followed",
           step.masks_follow && std::ranges::all_of(step.spans, [](const StepSpan& span) {
             return span.draft.empty() && span.neural_rows == 0;
           }));
    };
    executor->after_run = [this](const Batch& batch) { AfterRun(batch); };
    executor->draft = [this](auto entries) { return DraftInExecutor(entries); };
    executor->after_replay = [this] {
      Note("replays of recurrent state");
      if (!IsUnlucky()) return;
      caches_were_lost_ = true;
      throw std::runtime_error("a passing fault");
    };
    return executor;
  }

  EngineServices MakeServices() {
    auto lookups = CreateLookups(scenario_.engine.speculation, scenario_.drafter.has_value());
    if (!scenario_.drafter) {
      lookups.push_back(std::make_unique<CallbackDrafter>([this](const DraftQuery& query) {
        return Foretell(query.request, Count(query.tokens), query.limit);
      }));
    }
    const auto is_late = [this] {
      const bool late = dice_.OneIn(5);
      Note("late masks", late);
      return late;
    };
    return {.lookups = std::move(lookups),
            .background = std::make_unique<InlineBackground>(is_late),
            .clock = [this] { return now_; },
            .observer = [this](const EngineReport& report) { Observe(report); }};
  }

  void Observe(const EngineReport& report) {
    cache_usage_ = report.cache_usage;
    caches_were_lost_ |= report.preemptions > 0;
    unreported_ -= Count(report.finished);
  }

  void Arrive() {
    // The lowest free id, so that one is often used again straight after a cancel.
    RequestId id{};
    while (live_.contains(id)) id = RequestId{ToIndex(id) + 1};

    ++arrivals_;
    ++unreported_;
    const auto hear = [this, id](const Update& update) { Hear(id, update); };
    if (!dice_.OneIn(3)) {
      const Request request = RandomRequest(dice_, scenario_, texts_);
      Validate(request, LimitsOf(executor_.info(), scenario_.engine));
      Expect(id, request, RunAlone(scenario_, request));
      return core_.Add(id, request, hear, now_);
    }
    const Request first = RandomChunk(dice_, scenario_, texts_);
    Conversation& conversation =
        conversations_[id] = {.input = std::make_shared<InputQueue>(InputQueue::Chunk{first, now_}),
                              .cache_key = first.cache_key,
                              .chunks_left = dice_.Between(0, 5)};
    ExpectSegment(id, conversation, first);
    resumables_.Open(
        id, conversation.input, hear, [this, id](CloseReason closure) { Close(id, closure); },
        now_);
  }

  Client& Expect(RequestId id, const Request& request, Transcript expected) {
    texts_.push_back(request.prompt.tokens);
    std::ranges::copy(expected.tokens, std::back_inserter(texts_.back()));
    live_[id].push_back(&clients_.emplace_back(Client{request, std::move(expected)}));
    return clients_.back();
  }

  void ExpectSegment(RequestId id, Conversation& conversation, const Request& chunk) {
    ValidateChunk(chunk, LimitsOf(executor_.info(), scenario_.engine));
    if (conversation.closure) return;  // It must not run.
    const Request fresh = conversation.Fresh(chunk, scenario_.max_model_len);
    const bool fits = fresh.stopping.max_tokens > 0;
    Client& client = Expect(
        id, fresh,
        fits ? RunAlone(scenario_, fresh) : Transcript{.finish = Finish{FinishReason::kLength}});
    if (fits) client.kept = Count(conversation.kept);
    conversation.Follow(fresh, client.expected, scenario_.max_model_len);
  }

  void Converse(RequestId id, Conversation& conversation) {
    for (int odds = 6; !conversation.ended && dice_.OneIn(odds); odds = 2) {
      resumables_.Wake(id);
      if (conversation.chunks_left-- == 0) {
        conversation.input->End();
        conversation.ended = true;
        return;
      }
      const int ahead = Count(live_.at(id));
      Note("appends to a parked request", ahead == 0);
      Note("appends to a running request", ahead == 1);
      Note("appends behind another chunk", ahead > 1);
      const Request chunk = RandomChunk(dice_, scenario_, texts_);
      ExpectSegment(id, conversation, chunk);
      CHECK(conversation.input->Push({chunk, now_}) == AppendResult::kQueued,
            "a chunk was refused");
      ++unreported_;
    }
  }

  void Close(RequestId id, CloseReason closure) {
    const Conversation& conversation = conversations_.at(id);
    const CloseReason due = conversation.closure.value_or(
        conversation.ended ? CloseReason::kComplete : CloseReason::kExpired);
    CHECK(closure == (conversation.cancelled ? CloseReason::kAbort : due),
          "it closed for reason {}", ToIndex(closure));
    CHECK(conversation.cancelled || live_.at(id).empty(), "a chunk was lost");
    CHECK(closure != CloseReason::kExpired ||
              now_ >= conversation.last_heard + scenario_.engine.input_timeout,
          "a request expired early");
    Note("resumable requests that expired", closure == CloseReason::kExpired);
    Note("resumable requests that outgrew the context", closure == CloseReason::kLength);
    conversations_.erase(id);
    live_.erase(id);
  }

  void MarkCancelled(RequestId id) {
    if (live_.contains(id) && !live_[id].empty()) live_[id].front()->cancelled = true;
    if (conversations_.contains(id)) conversations_[id].cancelled = true;
  }

  void Cancel(RequestId id) {
    MarkCancelled(id);
    resumables_.Cancel(id);
    core_.Cancel(id);
    CHECK(!live_.contains(id), "a request outlived its cancel");
    core_.Audit();
  }

  void Hear(RequestId id, const Update& update) {
    CHECK(!live_.at(id).empty(), "an update belongs to no chunk");
    Client& client = *live_.at(id).front();
    client.actual.Add(update);
    client.updates_since_cancel += client.cancelled ? 1 : 0;
    if (update.finish) {
      if (conversations_.contains(id)) {
        conversations_[id].last_heard = now_;
        live_[id].pop_front();
      } else {
        live_.erase(id);
      }
      Judge(client);
    } else if (dice_.OneIn(500)) {
      Note("listeners that threw");
      MarkCancelled(id);
      throw std::runtime_error("the listener is gone");
    }
  }

  void Judge(const Client& client) {
    const Transcript& actual = client.actual;
    const auto difference = Difference(actual, client.expected);
    CHECK(!difference, "a reply is not what its request gets alone: {}", *difference);
    const FinishReason reason = actual.finish->reason;
    // With asynchronous scheduling a cancel can come too late for the one step that ends the reply.
    const bool aborted = reason == FinishReason::kAbort;
    const bool overtaken = client.cancelled && !aborted && scenario_.engine.async_scheduling &&
                           client.updates_since_cancel == 1;
    CHECK(aborted == client.cancelled || overtaken, "an abort was missed or made up");
    CHECK(client.updates_since_cancel <= 2, "a reply went on after its cancel");
    Note("cancels that came too late", overtaken);
    const bool harmful =
        ToIndex(std::ranges::max(client.request.prompt.tokens)) >= HashExecutor::kPlainTokens;
    CHECK(reason != FinishReason::kError || harmful || client.request.grammar,
          "a harmless request failed");
    CHECK(actual.usage.cached_tokens <= LongestSharedPrefix(client), "a hit crossed cache keys");
    CHECK(client.request.num_speculative_tokens != 0 ||
              actual.usage.accepted_draft_tokens + actual.usage.rejected_draft_tokens == 0,
          "a request drafted against its wish");

    const bool resumed = client.kept > 0 && !actual.tokens.empty();
    const bool whole = resumed && actual.usage.cached_tokens == client.kept;
    CHECK(!resumed || whole || caches_were_lost_, "a parked context was computed again");

    Note("replies");
    Note("segments after an eviction", resumed && !whole);
    Note("segments from a parked window", whole && scenario_.cache.groups() > 1);
    Note("segments from parked recurrent state", whole && scenario_.cache.state_slots > 0);
    Note("accepted drafts in later segments", resumed ? actual.usage.accepted_draft_tokens : 0);
    Note("preemptions with a priority",
         client.request.priority != 0 ? actual.usage.preemptions : 0);
    Note("cancels", reason == FinishReason::kAbort);
    Note("requests that failed alone", reason == FinishReason::kError);
    Note("stop strings", reason == FinishReason::kStop &&
                             std::holds_alternative<std::string>(actual.finish->stop_reason));
    Note("repetitions", reason == FinishReason::kRepetition);
    Note("replies that filled the context",
         actual.usage.prompt_tokens + actual.usage.completion_tokens == scenario_.max_model_len);
    Note("accepted drafts", actual.usage.accepted_draft_tokens);
    Note("accepted drafts under a grammar",
         client.request.grammar ? actual.usage.accepted_draft_tokens : 0);
    Note("rejected drafts", actual.usage.rejected_draft_tokens);
    Note("preemptions", actual.usage.preemptions);
    const bool hit = actual.usage.cached_tokens > 0;
    Note("prefix hits", hit);
    Note("prefix hits with a window", hit && scenario_.cache.groups() > 1);
    Note("prefix hits with recurrent state", hit && scenario_.cache.state_slots > 0);
  }

  int LongestSharedPrefix(const Client& client) const {
    int longest = 0;
    for (int i = 0; i < Count(clients_); ++i) {
      const Client& other = clients_[i];
      if (&other == &client || other.request.cache_key != client.request.cache_key) {
        continue;
      }
      const auto end = std::ranges::mismatch(texts_[i], client.request.prompt.tokens).in1;
      longest = std::max(longest, static_cast<int>(end - texts_[i].begin()));
    }
    return longest;
  }

  void AfterRun(const Batch& batch) {
    int rows = 0;
    for (const BatchEntry& entry : batch.entries) rows += Count(entry.tokens);
    const SchedulerOptions& limits = scenario_.engine.scheduler;
    CHECK(rows <= limits.max_num_batched_tokens && Count(batch.entries) <= limits.max_num_seqs,
          "a batch of {} rows in {} entries", rows, batch.entries.size());
    now_ += Seconds((10 + rows) * 0.001 * dice_.Pick({1, 1, 1, 1, 2, 20}) / scenario_.speed);
    Note("steps");

    // A request that keeps failing alone is rightly taken to be at fault, so that happens once.
    if (!IsUnlucky()) return;
    if (batch.entries.size() == 1 && !failed_alone_.insert(batch.entries[0].request).second) return;
    Note("steps that failed by chance");
    throw std::runtime_error("a passing fault");
  }

  std::vector<std::vector<TokenId>> DraftInExecutor(std::span<const DraftEntry> entries) {
    Note("drafts by the executor", Count(entries));
    now_ += Seconds(0.001 / scenario_.speed);
    std::vector<std::vector<TokenId>> drafts;
    for (const DraftEntry& entry : entries) {
      drafts.push_back(Foretell(entry.request, Count(entry.tokens), entry.count).tokens);
      if (entry.stopper == nullptr) continue;
      // It may rate more tokens than it gives, or fewer.
      const int rated = dice_.Between(0, entry.count);
      for (int i = 0; i < rated; ++i) entry.stopper->Rate(entry.index, dice_.OneIn(4) ? 0.1F : 1);
      Note("drafts that ended early", entry.stopper->rating(entry.index).worth_verifying < rated);
    }
    if (dice_.OneIn(50)) drafts.resize(dice_.Between(0, Count(drafts) + 1));
    return drafts;
  }

  // The reply's own future after `length` tokens, past its end and past the limit, often with one
  // token spoilt.
  Draft Foretell(RequestId id, int length, int limit) {
    if (dice_.OneIn(50)) {
      Note("drafters that threw");
      throw std::runtime_error("the drafter is broken");
    }
    const Client& client = *live_.at(id).front();
    const std::vector<TokenId>& future = client.expected.tokens;
    Draft draft{
        .tokens = {future.begin() + length - Count(client.request.prompt.tokens), future.end()},
        .evidence = dice_.Between(-1, 40)};
    draft.tokens.resize(dice_.Between(0, limit + 2), TokenId{1});
    if (!draft.tokens.empty() && dice_.OneIn(2)) {
      const int wrong =
          dice_.OneIn(8)
              ? dice_.Pick({-1, ToIndex(HashExecutor::kNanToken),
                            ToIndex(HashExecutor::kFatalToken), HashExecutor::kVocabSize})
              : dice_.Between(0, HashExecutor::kPlainTokens - 1);
      draft.tokens[dice_.Between(0, Count(draft.tokens) - 1)] = TokenId{wrong};
    }
    return draft;
  }

  Dice dice_;
  Coverage* coverage_;
  Scenario scenario_;
  Seconds now_{};
  int arrivals_ = 0;
  int unreported_ = 0;
  double cache_usage_ = 0;
  bool caches_were_lost_ = false;
  int kills_ = 0;
  std::deque<Client> clients_;
  std::vector<std::vector<TokenId>> texts_;        // Each client's prompt and expected output.
  std::map<RequestId, std::deque<Client*>> live_;  // Those with a reply to come, in order.
  std::map<RequestId, Conversation> conversations_;
  std::set<RequestId> failed_alone_;
  MortalExecutor executor_;
  EngineCore core_;
  ResumableRequests resumables_;
};

}  // namespace

void Simulate(std::uint64_t seed, Coverage& coverage) { Simulation(seed, coverage).Run(); }

}  // namespace lockstep::test
