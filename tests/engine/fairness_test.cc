// How slots, blocks and prefill are shared out among clients and among the choices of requests.

#include <memory>
#include <vector>

#include <gtest/gtest.h>

#include "engine/rig.h"

namespace lockstep::test {
namespace {

Request From(int client, std::int64_t group, Request request) {
  request.cache_key.client = ClientId{client};
  request.group = group;
  return request;
}

// Long replies to prompts that differ.
std::vector<const Transcript*> AddMany(Rig& rig, int count, int client, std::int64_t group) {
  std::vector<const Transcript*> added;
  added.reserve(count);
  for (int i = 0; i < count; ++i) {
    added.push_back(&rig.Add(From(client, group, Continue(Text(4, i), 100))));
  }
  return added;
}

void RunSteps(Rig& rig, int steps) {
  for (int i = 0; i < steps; ++i) rig.Step();
}

// How many of the last step's entries have an id from `first` to `last`.
int Running(const Rig& rig, int first, int last) {
  return static_cast<int>(
      std::ranges::count_if(rig.batches.back().entries, [&](const BatchEntry& entry) {
        return ToIndex(entry.request) >= first && ToIndex(entry.request) <= last;
      }));
}

const EngineOptions kEightSlots{.scheduler = {.max_num_seqs = 8},
                                .speculation = {.num_speculative_tokens = 0}};

TEST(Fairness, TheChoicesOfARequestGiveUpSlotsDownToTheirShare) {
  Rig rig(kRoomy, kEightSlots);
  const auto choices = AddMany(rig, 20, 0, 1);
  RunSteps(rig, 3);
  ASSERT_EQ(Running(rig, 1, 20), 8);

  const Transcript& single = rig.Add(Continue(Text(4, 99), 50));
  RunSteps(rig, 1);
  EXPECT_EQ(Count(single.tokens), 1);

  AddMany(rig, 20, 0, 2);
  RunSteps(rig, 8);
  EXPECT_EQ(Running(rig, 1, 20), 4);
  EXPECT_EQ(Running(rig, 22, 41), 3);

  rig.Drain();
  EXPECT_EQ(single.usage.preemptions, 0);
  int preemptions = 0;
  for (int i = 0; i < Count(choices); ++i) {
    preemptions += choices[i]->usage.preemptions;
    EXPECT_EQ(choices[i]->tokens, Rig(kRoomy).Run(Continue(Text(4, i), 100)).tokens);
  }
  EXPECT_EQ(preemptions, 4);  // No slot went back and forth.
}

TEST(Fairness, SingleRequestsOfOneClientAreServedInOrderAndKeepTheirSlots) {
  Rig rig(kRoomy, kEightSlots);
  const auto requests = AddMany(rig, 10, 0, 0);
  RunSteps(rig, 20);
  EXPECT_EQ(Running(rig, 1, 8), 8);
  rig.Drain();
  for (const Transcript* request : requests) EXPECT_EQ(request->usage.preemptions, 0);
}

TEST(Fairness, RequestsWithAFewChoicesRunWholeAndInOrder) {
  Rig rig(kRoomy,
          {.scheduler = {.max_num_seqs = 32}, .speculation = {.num_speculative_tokens = 0}});
  for (int group = 1; group <= 20; ++group) AddMany(rig, 4, 0, group);
  RunSteps(rig, 20);
  EXPECT_EQ(Running(rig, 1, 32), 32);
}

TEST(Fairness, APromptThatWaitsForRoomHoldsUpNoLighterClient) {
  constexpr int kLength = 512;
  const CacheLayout small{.blocks = kLength / kRoomy.block_size};
  Rig rig(small, {.speculation = {.num_speculative_tokens = 0}}, kLength);
  rig.Add(Continue(Text(260, 1), 60));
  const Transcript& blocked = rig.Add(Continue(Text(300, 2), 1));
  RunSteps(rig, 2);
  const auto light = AddMany(rig, 4, 1, 0);
  RunSteps(rig, 20);
  EXPECT_EQ(Running(rig, 3, 6), 4);
  EXPECT_TRUE(blocked.tokens.empty());
  rig.Drain();
  EXPECT_EQ(Count(blocked.tokens), 1);
}

// Counts the states that have been forked from it.
class CountedGrammar final : public GrammarState {
 public:
  explicit CountedGrammar(int& forks) : forks_(&forks) {}
  std::unique_ptr<GrammarState> Fork() const override {
    ++*forks_;
    return std::make_unique<CountedGrammar>(*forks_);
  }
  std::shared_ptr<const TokenMask> Mask() override { return nullptr; }
  void Accept(TokenId /*token*/) override {}
  std::vector<TokenId> Forced(int /*limit*/) override { return {}; }

 private:
  int* forks_;
};

TEST(Fairness, ADeepQueueHoldsNoMatchersAndLetsASmallRequestThrough) {
  Rig rig(kRoomy, kEightSlots);
  int forks = 0;
  Request request = From(0, 1, Continue(Text(4, 1), 20));
  request.grammar = std::make_shared<CountedGrammar>(forks);
  for (int i = 0; i < 100; ++i) rig.Add(request);
  RunSteps(rig, 5);
  EXPECT_EQ(forks, 8);

  request.group = 0;
  const Transcript& single = rig.Add(request);
  RunSteps(rig, 2);
  EXPECT_FALSE(single.tokens.empty());
  rig.Drain();
  EXPECT_EQ(forks, 101);
}

TEST(Fairness, ClientsShareTheSlotsHoweverTheirWorkIsDivided) {
  Rig rig(kRoomy, kEightSlots);
  AddMany(rig, 20, 0, 0);
  RunSteps(rig, 3);
  AddMany(rig, 20, 1, 1);
  RunSteps(rig, 8);
  EXPECT_EQ(Running(rig, 1, 20), 4);
  EXPECT_EQ(Running(rig, 21, 40), 4);
}

TEST(Fairness, AClientThatFillsTheCacheMakesRoomAndBearsTheShortage) {
  constexpr int kLength = 128;
  const CacheLayout small{.blocks = 3 * kLength / kRoomy.block_size};
  Rig rig(small, {.speculation = {.num_speculative_tokens = 0}}, kLength);
  AddMany(rig, 40, 0, 0);
  RunSteps(rig, 5);
  ASSERT_GT(rig.report.waiting, 0);

  const Transcript& late = rig.Add(From(1, 0, Continue(Text(40, 99), 80)));
  RunSteps(rig, 90);
  ASSERT_TRUE(late.finish);
  EXPECT_EQ(late.usage.preemptions, 0);
}

TEST(Fairness, ALongPromptDoesNotKeepAnotherClientsFromStarting) {
  Rig rig(kRoomy, {.scheduler = {.max_num_batched_tokens = 16}});
  const Transcript& lengthy = rig.Add(Continue(Text(800, 1), 1));
  RunSteps(rig, 2);
  const Transcript& brief = rig.Add(From(1, 0, Continue(Text(30, 2), 1)));
  RunSteps(rig, 4);
  EXPECT_TRUE(brief.finish);
  EXPECT_FALSE(lengthy.finish);
}

TEST(Fairness, NoShareOutweighsAPriority) {
  EngineOptions options = kEightSlots;
  options.scheduler.policy = SchedulingPolicy::kPriority;
  Rig rig(kRoomy, options);
  AddMany(rig, 8, 0, 1);
  Request patient = From(1, 0, Continue(Text(4, 99), 1));
  patient.priority = 1;
  const Transcript& waiting = rig.Add(patient);
  RunSteps(rig, 20);
  EXPECT_TRUE(waiting.tokens.empty());
}

TEST(Clients, ShareNoCachedPrefixWhateverTheirSalts) {
  Rig rig(kRoomy);
  const auto cached = [&](int client, const char* salt) {
    Request request = From(client, 0, Continue(Text(100, 1), 1));
    request.cache_key.salt = salt;
    return rig.Run(request).usage.cached_tokens;
  };
  EXPECT_EQ(cached(1, "1"), 0);
  EXPECT_GT(cached(1, "1"), 0);
  EXPECT_EQ(cached(0, "1"), 0);
  EXPECT_EQ(cached(11, ""), 0);
  EXPECT_EQ(cached(0, "1:1"), 0);
}

TEST(PrefixCache, SharesPlaceholdersOnlyBetweenTheSameMedia) {
  Rig rig(kRoomy);
  const auto cached_with = [&](std::vector<MediaItem> media) {
    Request request = Continue(Text(100, 1), 2);
    request.prompt.media = std::move(media);
    return rig.Run(request).usage.cached_tokens;
  };
  const MediaItem cat{.first = 40, .length = 30, .digest = {1}};
  const MediaItem dog{.first = 40, .length = 30, .digest = {2}};
  const MediaItem later_cat{.first = 41, .length = 30, .digest = {1}};
  const MediaItem second{.first = 80, .length = 5, .digest = {3}};
  EXPECT_EQ(cached_with({cat}), 0);
  EXPECT_EQ(cached_with({dog}), 32);
  EXPECT_EQ(cached_with({}), 32);
  EXPECT_EQ(cached_with({later_cat}), 32);
  EXPECT_EQ(cached_with({cat, second}), 80);
  EXPECT_EQ(cached_with({cat}), 96);
}

}  // namespace
}  // namespace lockstep::test
