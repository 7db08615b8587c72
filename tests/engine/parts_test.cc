// The engine's parts, each against values that follow from its definition.

#include <climits>
#include <cmath>
#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/json.h"
#include "draft/draft_length.h"
#include "draft/edit_drafter.h"
#include "draft/ngram_drafter.h"
#include "draft/prediction_drafter.h"
#include "draft/speculative_config.h"
#include "draft/step_cost.h"
#include "draft/trigram_index.h"
#include "engine/reply.h"
#include "engine/stop_strings.h"
#include "harness/dice.h"
#include "sampling/sampling_rules.h"

namespace lockstep {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

std::vector<TokenId> Ids(std::initializer_list<int> ids) {
  std::vector<TokenId> tokens;
  for (const int id : ids) tokens.push_back(TokenId{id});
  return tokens;
}

TEST(SamplingRules, EachDraftRowHasTheHistoryThatItWouldHaveHadWithoutSpeculation) {
  const SamplingOptions options{.presence_penalty = 0.5,
                                .frequency_penalty = 0.25,
                                .repetition_penalty = 2,
                                .bad_words = {Ids({7, 7, 9}), Ids({3, 7, 8})}};
  SamplingRules rules(options, Ids({5, 3}), {.min_tokens = 2, .tokens = Ids({0})});
  rules.Commit(TokenId{7});
  const std::vector<SampleSpec> specs = rules.Specs(Ids({7, 4}));

  ASSERT_EQ(specs.size(), 3);
  EXPECT_EQ(specs[0].position, 3);
  EXPECT_EQ(specs[0].banned, Ids({0}));  // A bad word cannot start in the prompt.
  EXPECT_EQ(specs[1].banned, Ids({9}));
  EXPECT_THAT(specs[2].banned, IsEmpty());
  EXPECT_EQ(specs[2].position, 5);
  EXPECT_EQ(specs[2].repeated, Ids({3, 4, 5, 7}));
  EXPECT_THAT(specs[2].penalties,
              ElementsAre(TokenValue{TokenId{4}, 0.75}, TokenValue{TokenId{7}, 1}));
  EXPECT_EQ(rules.Specs({})[0].repeated, Ids({3, 5, 7})) << "the drafts left a trace";
}

TEST(SamplingRules, NormalisesTemperatureAndBias) {
  const auto spec = [](const SamplingOptions& options) {
    return SamplingRules(options, Ids({1}), {}).Specs({})[0];
  };
  EXPECT_EQ(spec({.temperature = 9e-6F}).temperature, 0);
  EXPECT_EQ(spec({.temperature = 2e-5F}).temperature, 0.01F);
  EXPECT_THAT(spec({.logit_bias = {{TokenId{2}, 1}, {TokenId{2}, -500}}}).bias,
              ElementsAre(TokenValue{TokenId{2}, -100}));
}

TEST(StopStrings, AgreeWithASearchOfTheWholeTextHoweverItIsCut) {
  test::Dice dice(1);
  const auto word = [&](int length) {
    std::string text;
    while (Count(text) < length) text += dice.Pick({'a', 'b'});
    return text;
  };
  for (int round = 0; round < 2000; ++round) {
    const std::vector<std::string> stops{word(dice.Between(1, 7)), word(dice.Between(2, 7))};
    const std::string text = word(16);
    const bool include = dice.OneIn(2);

    std::string expected = text;
    std::optional<std::string> expected_stop;
    std::size_t earliest = text.size() + 1;
    for (const std::string& stop : stops) {
      const std::size_t at = text.find(stop);
      if (at == std::string::npos || at + stop.size() >= earliest) continue;
      earliest = at + stop.size();
      expected = text.substr(0, include ? earliest : at);
      expected_stop = stop;
    }

    StopStrings matcher(stops, include);
    std::string released;
    std::optional<std::string> found;
    for (std::size_t at = 0, piece = 0; at < text.size() && !found; at += piece) {
      piece = dice.Between(0, 5);
      found = matcher.Append(text.substr(at, piece), true, released);
    }
    if (!found) matcher.Finish(released);
    ASSERT_EQ(released, expected) << text << " " << stops[0] << " " << stops[1];
    ASSERT_EQ(found, expected_stop);
  }
}

// Commits `tokens` until the reply ends.
Update Play(const StopOptions& stopping, std::initializer_list<int> tokens) {
  static const Vocabulary vocabulary(
      {{"<eos>", true}, {"<end>", true}, {"one"}, {" two"}, {" three"}, {"\xC3"}, {"\xA9"}});
  Reply reply({.prompt = {Ids({2})}, .stopping = stopping}, vocabulary,
              {.eos_tokens = Ids({0, 1})});
  for (const TokenId token : Ids(tokens)) {
    if (!reply.finish()) reply.Commit({.token = token}, false);
  }
  return reply.TakeUpdate().value();
}

TEST(Reply, EndsAtTheFirstRuleThatHolds) {
  Update update = Play({.max_tokens = 3, .stop = {"wo th"}}, {2, 3, 4, 2});
  EXPECT_EQ(update.text, "one t");
  EXPECT_EQ(update.tokens.size(), 3);
  EXPECT_EQ(std::get<std::string>(update.finish->stop_reason), "wo th");

  update = Play({.max_tokens = 2, .stop = {"wo th"}}, {2, 3, 4});
  EXPECT_EQ(update.text, "one two");
  EXPECT_EQ(update.finish->reason, FinishReason::kLength);

  update = Play({.max_tokens = 2}, {2, 0});
  EXPECT_EQ(update.finish->reason, FinishReason::kStop);
  EXPECT_TRUE(std::holds_alternative<std::monostate>(update.finish->stop_reason));
  EXPECT_EQ(std::get<TokenId>(Play({}, {2, 1}).finish->stop_reason), TokenId{1});
}

TEST(Reply, HonoursTheOptionsThatMoveItsEnd) {
  EXPECT_EQ(Play({.stop_token_ids = Ids({3}), .ignore_eos = true}, {0, 2, 3, 4}).text, "one");
  EXPECT_EQ(Play({.include_stop_str_in_output = true, .stop_token_ids = Ids({3})}, {2, 3}).text,
            "one two");
  EXPECT_EQ(Play({.min_tokens = 2, .stop = {"two"}}, {2, 3, 3}).text, "one two ");
  EXPECT_THAT(Play({.max_tokens = 0}, {2}).tokens, IsEmpty());
}

TEST(Reply, HoldsBackWhatIsUnfinished) {
  EXPECT_EQ(Play({.stop = {"two!"}}, {2, 3}).text, "one ");
  EXPECT_EQ(Play({}, {2, 5}).text, "one");
  EXPECT_EQ(Play({}, {2, 5, 6}).text, "oneé");
  EXPECT_EQ(Play({.max_tokens = 2}, {2, 5}).text, "one\uFFFD");
}

TEST(Request, IsRefusedWithTheNameOfTheField) {
  const auto field = [](const std::function<void(Request&)>& change) -> std::string {
    Request request{.prompt = {Ids({1, 2})}, .stopping = {.max_tokens = 6}};
    change(request);
    try {
      Validate(request, {.vocab_size = 10, .max_model_len = 8, .eos_tokens = Ids({0})});
    } catch (const RequestError& error) {
      return error.field();
    }
    return "valid";
  };
  EXPECT_EQ(field([](Request&) {}), "valid");
  EXPECT_EQ(field([](Request& r) { r.prompt.tokens.clear(); }), "prompt");
  EXPECT_EQ(field([](Request& r) { r.prompt.tokens = Ids({-3}); }), "prompt");
  EXPECT_EQ(field([](Request& r) { r.prompt.tokens = Ids({10}); }), "prompt");
  EXPECT_EQ(field([](Request& r) { r.prompt.media = {{.first = 1, .length = 2}}; }), "prompt");
  EXPECT_EQ(field([](Request& r) { r.prompt.media = {{0, 2}, {1, 1}}; }), "prompt");
  EXPECT_EQ(field([](Request& r) { r.stopping.max_tokens = 7; }), "input_tokens");
  EXPECT_EQ(field([](Request& r) { r.stopping.max_tokens = INT_MAX; }), "input_tokens");
  EXPECT_EQ(field([](Request& r) { r.stopping.min_tokens = 7; }), "min_tokens");
  EXPECT_EQ(field([](Request& r) { r.stopping.stop = {""}; }), "stop");
  EXPECT_EQ(field([](Request& r) { r.sampling.temperature = NAN; }), "temperature");
  EXPECT_EQ(field([](Request& r) { r.sampling.top_p = 0; }), "top_p");
  EXPECT_EQ(field([](Request& r) { r.sampling.logit_bias = {{TokenId{10}, 1}}; }), "logit_bias");
  EXPECT_EQ(field([](Request& r) { r.logprobs = 11; }), "logprobs");
  EXPECT_EQ(field([](Request& r) {
              r.sampling.allowed_token_ids = Ids({0});
              r.stopping.min_tokens = 1;
            }),
            "allowed_token_ids");
}

Draft Lookup(std::initializer_list<int> text, int shortest, int longest) {
  const std::vector<TokenId> tokens = Ids(text);
  TrigramIndex index;
  index.Extend(tokens);
  return NgramDrafter(shortest, longest).Propose({.tokens = tokens, .index = &index, .limit = 3});
}

TEST(NgramDrafter, CopiesWhatFollowedTheLongestMatchAndOfEqualsTheLatest) {
  EXPECT_EQ(Lookup({1, 2, 3, 4, 5, 2, 6, 1, 2}, 1, 4).tokens, Ids({3, 4, 5}));
  EXPECT_EQ(Lookup({1, 2, 3, 4, 5, 2, 6, 1, 2}, 1, 4).evidence, 2);
  EXPECT_EQ(Lookup({1, 2, 3, 4, 5, 2, 6, 1, 2}, 1, 1).tokens, Ids({6, 1, 2}));
  EXPECT_THAT(Lookup({1, 2, 3, 4, 5, 2, 6, 1, 2}, 3, 4).tokens, IsEmpty());
  EXPECT_EQ(Lookup({9, 7, 8, 7}, 1, 4).tokens, Ids({8, 7, 8}));
  EXPECT_THAT(Lookup({7}, 1, 4).tokens, IsEmpty());
}

TEST(PreviousUnigram, FindsTheLastTokenAtEveryDistanceWithinReach) {
  constexpr int kLength = TrigramIndex::kRecentTokens + 70;
  std::vector tokens(kLength, TokenId{1});
  tokens.back() = TokenId{2};
  for (int end = 1; end < kLength; ++end) {
    tokens[end - 1] = TokenId{2};
    ASSERT_EQ(PreviousUnigram(tokens, kLength), end > 70 ? end : 0);
    if (end % 50 == 0) {
      ASSERT_EQ(PreviousUnigram(tokens, end), 0);
    }
    tokens[end - 1] = TokenId{1};
  }
}

TEST(EditDrafter, ResumesACopyAfterATokenWasInsertedReplacedOrDropped) {
  const auto after = [](std::initializer_list<int> copy) {
    std::vector<TokenId> tokens = Ids({20, 1, 2, 3, 4, 5, 6, 7, 8, 21});
    for (const TokenId token : Ids(copy)) tokens.push_back(token);
    TrigramIndex index;
    index.Extend(tokens);
    return EditDrafter().Propose({.tokens = tokens, .index = &index, .limit = 2}).tokens;
  };
  EXPECT_EQ(after({1, 2, 3, 20}), Ids({4, 5}));
  EXPECT_EQ(after({1, 2, 3, 99}), Ids({5, 6}));
  EXPECT_EQ(after({1, 2, 3, 99, 4}), Ids({5, 6}));
  EXPECT_EQ(after({1, 2, 3, 5}), Ids({6, 7}));
  EXPECT_THAT(after({1, 2, 3, 4}), IsEmpty());
  EXPECT_THAT(after({2, 3, 99}), IsEmpty());
}

TEST(PredictionDrafter, FollowsThePredictionAndFindsItsPlaceAfterAnEdit) {
  const std::vector<TokenId> prediction = Ids({1, 2, 3, 1, 4, 5, 1, 6});
  const auto after = [&](std::initializer_list<int> text) {
    const std::vector<TokenId> tokens = Ids(text);
    return PredictionDrafter()
        .Propose({.tokens = tokens, .limit = 2, .prompt_length = 1, .prediction = prediction})
        .tokens;
  };
  EXPECT_EQ(after({5, 1}), Ids({2, 3}));
  EXPECT_THAT(after({5, 1, 2, 9}), IsEmpty());
  EXPECT_EQ(after({5, 1, 2, 9, 1}), Ids({4, 5}));
  EXPECT_EQ(after({5, 9, 5, 1}), Ids({6}));
}

TEST(PredictionDrafter, SearchesOnlyNearThePlaceThatTheOutputHasReached) {
  std::vector<TokenId> prediction(10'000, TokenId{1});
  prediction[5000] = TokenId{2};
  const auto finds_it = [&](int output_length) {
    const std::vector<TokenId> tokens(output_length, TokenId{2});
    const DraftQuery query{.tokens = tokens, .limit = 1, .prediction = prediction};
    return !PredictionDrafter().Propose(query).tokens.empty();
  };
  EXPECT_FALSE(finds_it(500));
  EXPECT_TRUE(finds_it(1000));
  EXPECT_TRUE(finds_it(9000));
  EXPECT_FALSE(finds_it(9500));
}

TEST(SuffixDrafter, FollowsMostEarlierRepliesWithinItsSaltAndItsBounds) {
  SuffixDrafter drafter({.max_replies = 3, .max_tokens = 100});
  const auto remember = [&](const std::vector<TokenId>& tokens) {
    drafter.Remember({.tokens = tokens, .prompt_length = 1, .cache_namespace = "a"});
  };
  const auto after = [&](std::initializer_list<int> text, const char* salt = "a") {
    const std::vector<TokenId> tokens = Ids(text);
    return drafter.Propose({.tokens = tokens, .limit = 3, .cache_namespace = salt}).tokens;
  };
  remember(Ids({7, 1, 2, 3, 4, 5, 6}));
  remember(Ids({8, 1, 2, 3, 4, 5}));
  remember(Ids({9, 1, 2, 3, 9, 9}));
  EXPECT_EQ(after({1, 2, 3}), Ids({4, 5, 6}));
  EXPECT_EQ(after({9, 1, 2, 3}), Ids({9, 9}));
  EXPECT_THAT(after({1, 2, 3}, "b"), IsEmpty());

  remember(Ids({0, 0}));
  EXPECT_THAT(after({3, 4, 5}), IsEmpty());
  remember(std::vector(99, TokenId{0}));
  EXPECT_THAT(after({1, 2, 3}), IsEmpty());
}

StepWork Rows(int rows) {
  StepWork work;
  work.Add(100, rows, rows);
  return work;
}

// Trained on steps that cost 10 ms, and `row` more for each row, give or take a tenth.
StepCost CostOf(Seconds row) {
  test::Dice dice(1);
  StepCost cost;
  for (int step = 0; step < 300; ++step) {
    const int rows = dice.Pick({1, 1, 3, 9});
    cost.Observe(Rows(rows), (Seconds(0.01) + rows * row) * (dice.Between(90, 110) / 100.0));
  }
  return cost;
}

TEST(StepCost, LearnsThePriceOfARowAndKeepsItThroughStepsOfOneSize) {
  StepCost cost = CostOf(Seconds(0.003));
  EXPECT_NEAR(cost.Marginal(Rows(1)).count(), 0.003, 0.0004);
  for (int step = 0; step < 5000; ++step) cost.Observe(Rows(1), Seconds(step % 99 ? 0.013 : 5));
  EXPECT_NEAR(cost.Marginal(Rows(1)).count(), 0.003, 0.001);
  EXPECT_NEAR(cost.Predict(Rows(1)).count(), 0.013, 0.001);
}

TEST(StepCost, PricesAsManyRowsLowAsItsDeviceHides) {
  const StepCost cpu;
  const StepCost gpu(StepCost::kFirstStep, 32);
  EXPECT_GT(cpu.Marginal(Rows(1), 16), 2 * cpu.Marginal(Rows(1), 1));
  EXPECT_NEAR(gpu.Marginal(Rows(1), 16).count(), gpu.Marginal(Rows(1), 1).count(), 1e-9);
  EXPECT_GT(gpu.Marginal(Rows(1)), 2 * gpu.Marginal(Rows(1), 16));
}

TEST(DraftLength, FollowsTheChancesThePriceOfARowAndTheLoad) {
  const std::vector<DraftOffer> offers{{100, {0.95F, 0.6F, 0.3F, 0.05F}}};
  const StepCost cheap = CostOf(Seconds(0.0005));
  const auto length = [&](int requests, const StepCost& cost, int max_rows) {
    return ChooseDraftLengths(offers, {requests, cost.Predict(Rows(requests)), max_rows, &cost})
        .lengths.at(0);
  };
  EXPECT_EQ(length(1, cheap, 99), 3);
  EXPECT_EQ(length(1, cheap, 2), 2);
  EXPECT_EQ(length(90, cheap, 99), 1);
  EXPECT_EQ(length(1, CostOf(Seconds(0.02)), 99), 1);
}

TEST(DraftLength, PinnedDraftsShareATightBudget) {
  const std::vector<DraftOffer> offers{{0, {0, 0, 0, 0}}, {0, {0}}, {0, {0, 0, 0}}};
  EXPECT_THAT(FullDraftLengths(offers, 99), ElementsAre(4, 1, 3));
  EXPECT_THAT(FullDraftLengths(offers, 5), ElementsAre(2, 1, 2));
}

SpeculativeConfig Parse(std::string_view text) { return ParseSpeculativeConfig(ParseJson(text)); }

TEST(SpeculativeConfig, ReadsTheKeysOfVllmAndOurSwitches) {
  EXPECT_EQ(Describe(Parse(R"({"method": "ngram", "num_speculative_tokens": 5,
                               "prompt_lookup_max": 4, "enforce_eager": true})")),
            "ngram (matches of 4 to 4), up to 5 draft tokens");
  EXPECT_EQ(Describe(Parse(R"({"num_speculative_tokens": 3, "adaptive": false})")),
            "ngram (matches of 5 to 5), always 3 draft tokens");
  EXPECT_FALSE(Parse(R"({"method": "mtp", "num_speculative_tokens": 0})").enabled());
}

TEST(SpeculativeConfig, InfersTheMethodAsVllmDoes) {
  EXPECT_EQ(Parse(R"({"method": "qwen3_next_mtp"})").method, DraftMethod::kMtp);
  EXPECT_EQ(Parse(R"({"method": "qwen3_5_mtp"})").method, DraftMethod::kMtp);
  EXPECT_EQ(Parse(R"({"model": "[ngram]"})").method, DraftMethod::kNgram);
  EXPECT_EQ(Parse(R"({"model": "yuhuili/EAGLE-Qwen2-7B-Instruct"})").method, DraftMethod::kEagle);
  EXPECT_EQ(Parse(R"({"model": "nvidia/gpt-oss-120b-Eagle3-v3"})").method, DraftMethod::kEagle3);
  EXPECT_EQ(Parse(R"({"model": "z-lab/Qwen3-4B-DFlash-b16"})").method, DraftMethod::kDflash);
  EXPECT_EQ(Parse(R"({"model": "Qwen/Qwen3-0.6B"})").method, std::nullopt);
}

TEST(SpeculativeConfig, NamesWhatItRefuses) {
  const auto refused = [](const char* text, const char* cause) {
    EXPECT_THAT([&] { Parse(text); }, ThrowsMessage<ConfigError>(HasSubstr(cause)));
  };
  refused(R"({"method": "eagle3"})", "needs \"model\"");
  refused("[]", "JSON object");
  refused(R"({"method": "medusa"})", "medusa");
  refused(R"({"num_speculative_tokens": 129})", "0 to 128");
  refused(R"({"num_speculative_tokens": "5"})", "integer");
  refused(R"({"num_speculative_token": 5})", "\"num_speculative_token\"");
  refused(R"({"adaptive": 0})", "true or false");
  refused(R"({"prompt_lookup_min": 3, "prompt_lookup_max": 2})", "must not exceed");
}

}  // namespace
}  // namespace lockstep
