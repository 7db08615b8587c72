// Verification hides a drafter's faults, so these tests look at the drafts themselves.

#include <algorithm>
#include <functional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "draft/neural/transition_head.h"
#include "executor/load/load_runner.h"
#include "fixtures.h"
#include "harness.h"
#include "support/full_test.h"
#include "support/tiny_models.h"

namespace lockstep::test {
namespace {

using enum DraftMethod;
using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

const SamplingOptions kGreedy{.temperature = 0};

// With no method named, so that it has to be inferred. The hybrid's drafter is its own MTP head.
SpeculativeConfig Inferred(const std::filesystem::path& drafter, int k = 5) {
  SpeculativeConfig config{.num_speculative_tokens = k, .adaptive = false};
  if (drafter != kHybrid) config.model = drafter;
  return config;
}

// Keeps each row of logits that a draft was chosen from.
struct Recorded {
  Recorded(const std::filesystem::path& target, const SpeculativeConfig& config)
      : model(LoadTiny(
            target, config,
            {.dtype = DType::kFloat32, .observe_draft_logits = [this](std::span<const float> row) {
               rows.emplace_back(row.begin(), row.end());
             }})) {}

  std::vector<std::vector<float>> rows;
  ServedModel model;
};

int CountOffered(const std::vector<float>& logits) {
  return Count(logits) - static_cast<int>(std::ranges::count(logits, kAbsentLogit));
}

void ExpectReferenceLogits(const std::filesystem::path& drafter, const Reference& reference,
                           int draft_every) {
  constexpr float kTolerance = 2e-4F;  // Logits reach 25.
  const std::filesystem::path target = DrafterFixture(reference.target);
  Recorded recorded(target, drafter == target ? Pinned(kMtp, reference.k) : Inferred(drafter));
  Stepper request(*recorded.model.executor, reference.tokens, kGreedy);
  for (int i = 0; i < Count(reference.rounds); ++i) {
    const Reference::Round& round = reference.rounds[i];
    if (i % draft_every == draft_every - 1) {
      recorded.rows.clear();
      ASSERT_EQ(request.Draft(reference.k), round.drafts) << "round " << i;
      for (int depth = 0; depth < reference.k; ++depth) {
        SCOPED_TRACE(testing::Message() << "round " << i << ", draft " << depth);
        const std::vector<float>& row = recorded.rows.at(depth);
        ASSERT_NEAR(std::ranges::max(row), round.max_logits[depth], kTolerance);
        for (int at = 0; at < Count(reference.sample_ids); ++at) {
          ASSERT_NEAR(row.at(reference.sample_ids[at]), round.sample_logits[depth][at], kTolerance);
        }
        if (round.candidates.empty()) continue;
        ASSERT_EQ(CountOffered(row), Count(round.candidates[depth]));
        for (int at = 0; at < Count(round.candidates[depth]); ++at) {
          ASSERT_NEAR(row.at(round.candidates[depth][at]), round.candidate_logits[depth][at],
                      kTolerance);
        }
      }
    }
    request.Commit(round.drafts, round.committed);
  }
}

class EveryLayout : public testing::TestWithParam<std::string> {};

TEST_P(EveryLayout, HasTheReferencesLogitsAtEveryDraftPosition) {
  const Reference reference = ReadReference(GetParam());
  ASSERT_TRUE(std::ranges::any_of(reference.rounds, [&](const Reference::Round& round) {
    return round.accepted > 0 && round.accepted < reference.k;
  }));
  ExpectReferenceLogits(DrafterFixture(GetParam()), reference, 1);
}

TEST_P(EveryLayout, HasThemAfterStepsInWhichItDidNotDraft) {
  ExpectReferenceLogits(DrafterFixture(GetParam()), ReadReference(GetParam()), 3);
}

TEST_P(EveryLayout, RunsOnRandomWeights) {
  const std::string& name = GetParam();
  SpeculativeConfig config = Inferred(DrafterFixture(name));
  if (name == "eagle" || name == "hybrid") config.method = name == "eagle" ? kEagle : kMtp;
  const Reference reference = ReadReference(name);
  const ServedModel model =
      LoadTiny(DrafterFixture(reference.target), config, {.dummy_weights = true});
  EXPECT_THAT(Stepper(*model.executor, reference.tokens, kGreedy).Draft(5), SizeIs(5));
}

INSTANTIATE_TEST_SUITE_P(Drafts, EveryLayout,
                         testing::Values("eagle", "eagle3", "eagle3_safeailab", "eagle3_modelopt",
                                         "eagle3_final_state", "eagle3_speculators",
                                         "eagle3_fc_norm", "eagle3_wide", "hybrid", "dflash",
                                         "dflash_speculators", "dflash_muse", "dflash_sinks",
                                         "dflash2", "dflash2_scaled", "dspark",
                                         "dspark_speculators", "assistant"),
                         [](const auto& each) { return each.param; });

class EveryMtpHead : public testing::TestWithParam<std::string> {
 protected:
  const std::string fixture = "../models/" + GetParam();
};

TEST_P(EveryMtpHead, HasTheReferencesLogitsWhetherOrNotItDraftsInEachStep) {
  for (const int draft_every : {1, 2}) {
    ExpectReferenceLogits(DrafterFixture(fixture), ReadReference(fixture, "expected_mtp.json"),
                          draft_every);
  }
}

TEST_P(EveryMtpHead, IsFoundUnaskedAndRunsOnRandomWeights) {
  const ServedModel stored = LoadTiny(DrafterFixture(fixture), {.adaptive = false});
  EXPECT_EQ(stored.executor->info().drafter.value_or(DrafterInfo{}).method, "mtp");
  const ServedModel random =
      LoadTiny(DrafterFixture(fixture), Pinned(kMtp, 3), {.dummy_weights = true});
  EXPECT_THAT(Stepper(*random.executor, std::vector(9, TokenId{7}), kGreedy).Draft(3), SizeIs(3));
}

INSTANTIATE_TEST_SUITE_P(Drafts, EveryMtpHead, testing::ValuesIn(TinyFamiliesWithMtp()),
                         [](const auto& each) { return each.param; });

TEST(Start, AnMtpHeadAmongTheLayersMayHoldCopiesButNoOtherTensor) {
  const auto refusal_with = [](const std::string& name) {
    const EditedFixture target("../models/glm4_moe", "{}", [&](Tensors& all) {
      all["model.layers.2." + name] = all.at("lm_head.weight");
    });
    return Refusal(target.path(), Pinned(kMtp, 3));
  };
  EXPECT_EQ(refusal_with("embed_tokens.weight"), "");
  EXPECT_EQ(refusal_with("shared_head.head.weight"), "");
  EXPECT_THAT(refusal_with("extra.weight"),
              HasSubstr("no use for the tensor model.layers.2.extra"));

  const EditedFixture stripped("../models/glm4_moe", "{}", [](Tensors& all) {
    std::erase_if(all,
                  [](const auto& named) { return named.first.starts_with("model.layers.2."); });
  });
  EXPECT_THAT(Refusal(stripped.path(), Pinned(kMtp, 3)),
              HasSubstr("no MTP head (model.layers.2.eh_proj.weight)"));
}

TEST(Drafts, OtherSpellingsOfAConfigGiveTheSameLogits) {
  const auto expect_same = [](const char* name, const char* patch) {
    SCOPED_TRACE(patch);
    ExpectReferenceLogits(EditedFixture(name, patch).path(), ReadReference(name), 1);
  };
  expect_same("eagle3_modelopt",
              R"({"eagle_config": {"eagle_aux_hidden_state_layer_ids": [2, 4, 6]}})");
  expect_same("eagle3_modelopt", R"({"eagle_aux_hidden_state_layer_ids": [2, 4, 6],
              "eagle_config": {"eagle_aux_hidden_state_layer_ids": [0, 1, 2]}})");
  expect_same("eagle3_speculators", R"({"eagle_aux_hidden_state_layer_ids": null,
              "eagle_config": {"eagle_aux_hidden_state_layer_ids": [1, 4, 7]}})");
  expect_same("dflash", R"({"block_size": null, "dflash_config": {"block_size": 16}})");
  expect_same("dflash_speculators", R"({"sliding_window_non_causal": null, "is_causal": false})");
  expect_same("dflash", R"({"block_size": null})");
  expect_same("dflash", R"({"dflash_config": {"use_swa": true}})");
  expect_same("dflash", R"({"sliding_window": 99, "dflash_config": {"swa_window_size": 16}})");
  expect_same("dflash", R"({"eagle_aux_hidden_state_layer_ids": [1, 3],
              "dflash_config": {"target_layer_ids": [4, 5]}})");
  expect_same("dflash", R"({"dflash_config": {"target_layer_ids": null, "layer_ids": [1, 3]}})");
  expect_same("dflash_sinks", R"({"layer_types": ["full_attention", "full_attention"],
              "add_swa_attention_sink_bias": true, "dflash_config": {"attention_sink_bias": null}})");
  expect_same("eagle3", R"({"eagle_config": {"layer_ids": [1, 2, 3],
              "eagle_aux_hidden_state_layer_ids": null}})");
  expect_same("eagle3", R"({"eagle_config": null, "target_layer_ids": [0, 1, 2]})");
  // SpecForge's layout of DSpark, and that of speculators for DFlash 2.
  expect_same("dspark", R"({"architectures": ["DSparkDraftModel"], "markov_rank": null,
              "target_layer_ids": null, "mask_token_id": null, "enable_confidence_head": null,
              "dflash_config": {"attention_mode": "gqa", "projector_type": "dspark",
              "markov_rank": 16, "target_layer_ids": [0, 2], "mask_token_id": 505,
              "enable_confidence_head": true}})");
  expect_same("dflash2", R"({"architectures": null, "speculators_model_type": "dflash2",
              "dflash_config": null, "is_causal": null, "sliding_window_non_causal": true,
              "aux_hidden_state_layer_ids": [1, 3], "block_size": 8, "mask_token_id": 505,
              "conv_kernel_size": 2, "conv_group_size": 16, "selector_rank": 16,
              "selector_top_k": 16})");
}

TEST(Drafts, TensorsThatVllmPassesOverChangeNoLogits) {
  for (const auto& [name, tensor] : {std::pair{"eagle3", "input_norm.weight"},
                                     {"eagle3", "mask_hidden"},
                                     {"eagle3_final_state", "fc.weight"},
                                     {"dflash", "mask_embedding"}}) {
    SCOPED_TRACE(tensor);
    const EditedFixture drafter(name, "{}", [idle = tensor](Tensors& all) {
      ASSERT_TRUE(all.emplace(idle, all.at("norm.weight")).second);
    });
    ExpectReferenceLogits(drafter.path(), ReadReference(name), 1);
  }
}

TEST(Drafts, AnAssistantsCentroidsChangeNoLogits) {
  const EditedFixture drafter("assistant", R"({"use_ordered_embeddings": true})", [](Tensors& all) {
    all["masked_embedding.centroids.weight"] = all.at("post_projection.weight");
    all["masked_embedding.token_ordering"] = {"I64", {512}, std::string(4096, 0)};
  });
  ExpectReferenceLogits(drafter.path(), ReadReference("assistant"), 1);
}

FULL_TEST(Drafts, AnAssistantKeepsARequestsStateWhileALongPromptIsScored) {
  constexpr int kLength = 2100;  // More rows than the assistant has room for.
  const Reference reference = ReadReference("assistant");
  const EditedFixture target("gemma", R"({"max_position_embeddings": 4096})");
  const ServedModel model = LoadTiny(
      target.path(), Inferred(DrafterFixture("assistant")),
      {.dtype = DType::kFloat32, .max_model_len = kLength + 1, .max_batch_tokens = kLength});
  Stepper request(*model.executor, reference.tokens, kGreedy);

  const RequestId other{1};
  std::vector<BlockTable> tables(2);
  for (int i = 0; i < 2 * CeilDiv(kLength, 16); ++i) tables[i % 2].push_back(BlockId{500 + i});
  Step step;
  step.admitted = {{other, std::vector(kLength + 1, TokenId{9}), kLength + 1, {kGreedy}, tables}};
  step.spans = {{.request = other, .committed_rows = kLength}};
  model.executor->Submit(step);
  ASSERT_THAT(model.executor->Collect().samples.at(0), SizeIs(kLength));
  EXPECT_EQ(request.Draft(reference.k), reference.rounds[0].drafts);
}

TEST(Start, RefusesAnAssistantForAnotherTarget) {
  const auto refusal = [](const char* target, const char* patch) {
    return Refusal(DrafterFixture(target), Inferred(EditedFixture("assistant", patch).path()));
  };
  EXPECT_THAT(refusal("dense", "{}"), HasSubstr("reads a cache of 2 heads of 16"));
  EXPECT_THAT(refusal("gemma", R"({"text_config": {"num_global_key_value_heads": 2}})"),
              HasSubstr("layers.1 reads a cache of 2 heads of 32"));
  EXPECT_THAT(refusal("gemma", R"({"backbone_hidden_size": 96})"),
              AllOf(HasSubstr("backbone_hidden_size"), HasSubstr("64 wide")));
}

TEST(Start, FindsAnMtpHeadBesideVllmsNamesForTheTarget) {
  const EditedFixture target("hybrid", "{}", [](Tensors& all) {
    for (const auto& [name, tensor] : std::exchange(all, {})) {
      const std::size_t at = name.rfind("model.");
      const std::string rest = at == std::string::npos ? name : name.substr(at);
      all[name.starts_with("mtp.") ? name : "language_model." + rest] = tensor;
    }
    all["visual.pos_embed.weight"] = all.at("mtp.norm.weight");
  });
  EXPECT_TRUE(LoadTiny(target.path(), Pinned(kMtp, 3)).executor->info().drafter);
}

TEST(Drafts, DflashMayAlsoDraftFromTheAnchor) {
  const Reference reference = ReadReference("dflash_speculators");
  const EditedFixture drafter("dflash_speculators", R"({"sample_from_anchor": true})");
  const Recorded recorded(kDense, Inferred(drafter.path()));
  EXPECT_EQ(recorded.model.executor->info().drafter->max_tokens, 8);
  const std::vector<TokenId> drafts =
      Stepper(*recorded.model.executor, reference.tokens, kGreedy).Draft(reference.k + 1);
  ASSERT_THAT(drafts, SizeIs(reference.k + 1));
  EXPECT_EQ(std::vector(drafts.begin() + 1, drafts.end()), reference.rounds[0].drafts);
}

// Returns the logits of the first draft after the reference's prompt.
std::vector<float> FirstLogits(const std::filesystem::path& drafter) {
  const Recorded recorded(kDense, Inferred(drafter));
  Stepper(*recorded.model.executor, ReadReference("dspark").tokens, kGreedy).Draft(5);
  return recorded.rows.at(0);
}

void EraseTensors(Tensors& all, std::string_view prefix) {
  std::erase_if(all, [&](const auto& named) { return named.first.starts_with(prefix); });
}

// Its makers publish their DFlash heads in this form.
TEST(Drafts, DsparkWithoutItsHeadsIsDflashFromTheAnchor) {
  const auto strip = [](Tensors& all) {
    EraseTensors(all, "markov_head.");
    EraseTensors(all, "confidence_head.");
  };
  const EditedFixture bare("dspark", R"({"markov_rank": 0, "enable_confidence_head": false})",
                           strip);
  const EditedFixture dflash(
      "dspark",
      R"({"architectures": ["DFlashDraftModel"], "markov_rank": null, "sample_from_anchor": true})",
      strip);
  EXPECT_EQ(FirstLogits(bare.path()), FirstLogits(dflash.path()));
  EXPECT_NE(FirstLogits(bare.path()), FirstLogits(DrafterFixture("dspark")));
  EXPECT_EQ(Refusal(kDense, Pinned(kDflash, 3, bare.path())), "");
}

TEST(Drafts, DsparkMayBiasOnlyItsBestTokens) {
  for (const char* name : {"dspark", "dspark_speculators"}) {
    const std::vector<float> unbiased =
        FirstLogits(EditedFixture(name, R"({"markov_rank": 0, "enable_confidence_head": false})",
                                  [](Tensors& all) { EraseTensors(all, "markov_head."); })
                        .path());
    std::vector<float> sorted = unbiased;
    std::ranges::sort(sorted, std::greater());
    const std::vector<float> biased = FirstLogits(DrafterFixture(name));
    const std::vector<float> best =
        FirstLogits(EditedFixture(name, R"({"dspark_draft_topk": 9})").path());
    for (int token = 0; token < Count(best); ++token) {
      EXPECT_NEAR(best[token], unbiased[token] > sorted[9] ? biased[token] : kAbsentLogit, 2e-5);
    }
  }
}

TEST(Drafts, AnyHeadMayRotateAPartOfEachAttentionHead) {
  const char* partial = R"({"transformer_layer_config": {"partial_rotary_factor": 0.5}})";
  EXPECT_NE(FirstLogits(EditedFixture("eagle3_speculators", partial).path()),
            FirstLogits(DrafterFixture("eagle3_speculators")));
}

struct DrafterAndTarget {
  std::string drafter;
  std::string target;
};

class TrainedDrafter : public testing::TestWithParam<DrafterAndTarget> {
 protected:
  TrainedDrafter() {
    for (int i = 0; i < Count(expected.prompts); ++i) {
      requests.push_back(Continue(expected.prompts[i], Count(expected.outputs[i])));
    }
  }

  static TinyServer Start(const ExecutorOptions& options) {
    return {DrafterFixture(GetParam().target), Inferred(DrafterFixture(GetParam().drafter)),
            options};
  }

  void ExpectAcceptance(const Outcome& outcome) const {
    EXPECT_GT(outcome.mean_length(), 2);
    EXPECT_NEAR(outcome.mean_length(), expected.mean_length, 0.05 * expected.mean_length);
    // Steps without a draft are not rounds, so it must have missed hardly any.
    const Usage& usage = outcome.usage;
    EXPECT_GE(outcome.rounds + usage.accepted_draft_tokens + usage.preemptions,
              usage.completion_tokens - 2 * Count(requests));
  }

  Reference::Acceptance expected =
      ReadReference(GetParam().drafter).acceptance.at(GetParam().target);
  std::vector<Request> requests;
};

TEST_P(TrainedDrafter, ReachesTheReferencesAcceptanceColdAndAfterAPrefixHit) {
  TinyServer server = Start({.dtype = DType::kFloat32});
  const Outcome cold = server.Run(requests);
  ExpectAcceptance(cold);
  for (int i = 0; i < Count(requests); ++i) EXPECT_EQ(cold.replies[i].tokens, expected.outputs[i]);

  const Outcome warm = server.Run(requests, 16);
  for (const Transcript& reply : warm.replies) EXPECT_GE(reply.usage.cached_tokens, 32);
  ExpectAcceptance(warm);
  EXPECT_EQ(warm.usage.accepted_draft_tokens, cold.usage.accepted_draft_tokens);
}

TEST_P(TrainedDrafter, ReachesItOnAPrefixThatWasCachedWithoutDrafts) {
  std::vector<Request> undrafted = requests;
  for (Request& request : undrafted) request.num_speculative_tokens = 0;
  TinyServer server = Start({.dtype = DType::kFloat32});
  ASSERT_EQ(server.Run(undrafted, 16).rounds, 0);
  const Outcome warm = server.Run(requests, 16);
  ExpectAcceptance(warm);

  TinyServer plain(DrafterFixture(GetParam().target), kPlain, {.dtype = DType::kFloat32});
  plain.Run(requests, 16);
  EXPECT_GT(warm.usage.cached_tokens, 0);
  EXPECT_EQ(warm.usage.cached_tokens, plain.Run(requests, 16).usage.cached_tokens);
}

// Few enough at once that the step's budget cuts no draft short.
TEST_P(TrainedDrafter, ReachesItAcrossChunksAndPreemption) {
  const Outcome squeezed =
      Start({.dtype = DType::kFloat32, .max_batch_tokens = 37, .blocks = 24}).Run(requests, 4);
  EXPECT_GT(squeezed.usage.preemptions, 0);
  ExpectAcceptance(squeezed);
}

// Acceptance would hardly notice one wrong row of the cache.
TEST_P(TrainedDrafter, ItsLogitsDependOnTheTextAlone) {
  requests.resize(4);
  const SpeculativeConfig config = Inferred(DrafterFixture(GetParam().drafter), 1);
  Recorded each_position(DrafterFixture(GetParam().target), config);
  for (int i = 0; i < Count(requests); ++i) {
    Stepper request(*each_position.model.executor, expected.prompts[i], kGreedy);
    for (const TokenId& token : expected.outputs[i]) {
      request.Draft(1);
      request.Commit({}, {&token, 1});
    }
  }
  const std::set<std::vector<float>> known(each_position.rows.begin(), each_position.rows.end());

  // Equal requests share blocks as they go, whether or not they draft.
  std::vector<Request> triplets;
  for (const Request& request : requests) {
    triplets.insert(triplets.end(), 3, request);
    triplets[triplets.size() - 3].num_speculative_tokens = 0;
  }
  int strangers = 0;
  const auto check = [&](std::span<const float> row) {
    strangers += known.contains({row.begin(), row.end()}) ? 0 : 1;
  };
  const Outcome crowd = TinyServer(DrafterFixture(GetParam().target), config,
                                   {.dtype = DType::kFloat32,
                                    .threads = 2,
                                    .max_batch_tokens = 37,
                                    .blocks = 20,
                                    .observe_draft_logits = check})
                            .Run(triplets, 12);
  EXPECT_GT(crowd.usage.preemptions, 0);
  EXPECT_GT(crowd.usage.cached_tokens, 0);
  EXPECT_GT(crowd.rounds, 200);
  EXPECT_EQ(strangers, 0);
}

// The target writes other text in this type, which may be easier to draft.
TEST_P(TrainedDrafter, LosesLittleToQuantisedWeights) {
  EXPECT_GT(Start({.dtype = DType::kBFloat16}).Run(requests, 16).mean_length(),
            0.95 * expected.mean_length);
}

INSTANTIATE_TEST_SUITE_P(
    Drafts, TrainedDrafter,
    testing::Values(DrafterAndTarget{"eagle", "dense"}, DrafterAndTarget{"eagle", "hybrid"},
                    DrafterAndTarget{"eagle3", "dense"}, DrafterAndTarget{"eagle3", "hybrid"},
                    DrafterAndTarget{"dflash", "dense"}, DrafterAndTarget{"dflash", "hybrid"},
                    DrafterAndTarget{"dflash2", "dense"}, DrafterAndTarget{"dflash2", "hybrid"},
                    DrafterAndTarget{"dspark", "dense"}, DrafterAndTarget{"dspark", "hybrid"},
                    DrafterAndTarget{"hybrid", "hybrid"}, DrafterAndTarget{"assistant", "gemma"}),
    [](const auto& each) { return each.param.drafter + "_on_" + each.param.target; });

std::vector<TokenId> RepeatedText(int length) {
  const std::vector<TokenId> sample = ReadReference("eagle3").tokens;
  std::vector<TokenId> text(length);
  for (int i = 0; i < length; ++i) text[i] = sample[i % sample.size()];
  return text;
}

TEST(Drafts, ALongPromptIsReadOverSeveralCalls) {
  for (const std::filesystem::path& folder : {kDense, kHybrid}) {
    const ServedModel model =
        LoadTiny(folder, Pinned(kDraftModel, 3, folder), {.max_model_len = 1024});
    Stepper request(*model.executor, RepeatedText(700), kGreedy);
    EXPECT_THAT(request.Draft(3), IsEmpty());
    EXPECT_THAT(request.Draft(3), IsEmpty());
    const Outcome plain = TinyServer(folder, kPlain, {.max_model_len = 1024})
                              .Run(std::vector{Continue(RepeatedText(700), 3)});
    EXPECT_EQ(request.Draft(3), plain.replies[0].tokens);
  }
}

TEST(Drafts, TheirOwnLimitsOnlyShortenThem) {
  const EditedFixture small("dense", R"({"max_position_embeddings": 40})");
  const ServedModel model = LoadTiny(kDense, Pinned(kDraftModel, 5, small.path()));
  EXPECT_EQ(model.executor->info().max_model_len, 256);
  EXPECT_THAT(Stepper(*model.executor, RepeatedText(39), kGreedy).Draft(5), SizeIs(2));
  EXPECT_THAT(Stepper(*model.executor, RepeatedText(60), kGreedy).Draft(5), IsEmpty());

  const ServedModel block = LoadTiny(kDense, Inferred(DrafterFixture("dflash_speculators"), 15));
  EXPECT_THAT(Stepper(*block.executor, RepeatedText(20), kGreedy).Draft(15), SizeIs(7));
}

TEST(Drafts, FollowTheRequestsOptionsAndEndWhereThoseLeaveNoToken) {
  const TokenId only{7};
  const SamplingOptions sampling{.allowed_token_ids = {only}, .bad_words = {{only, only, only}}};
  for (const char* name : {"eagle3", "dflash", "dflash2", "dspark"}) {
    const ServedModel model = LoadTiny(kDense, Inferred(DrafterFixture(name)));
    EXPECT_EQ(Stepper(*model.executor, RepeatedText(20), sampling).Draft(5), std::vector(2, only));
  }
}

TEST(Start, InfersTheMethodAndLoadsOnlyWhatIsAskedFor) {
  const auto method = [](const std::filesystem::path& target, const SpeculativeConfig& config) {
    return LoadTiny(target, config).executor->info().drafter.value_or(DrafterInfo{"none"}).method;
  };
  EXPECT_EQ(method(kHybrid, {}), "mtp");
  EXPECT_EQ(method(kDense, {}), "none");
  EXPECT_EQ(method(kHybrid, kPlain), "none");
  EXPECT_EQ(method(kHybrid, Pinned(kNgram, 5)), "none");
  EXPECT_EQ(method(kHybrid, {.num_speculative_tokens = 0, .model = "./absent"}), "none");
  EXPECT_EQ(method(kHybrid, Inferred(kDense)), "draft_model");
  for (const char* name : {"eagle", "eagle3", "dflash", "dspark"}) {
    EXPECT_EQ(method(kHybrid, Inferred(DrafterFixture(name))), name);
  }
  EXPECT_EQ(method(kHybrid, Inferred(DrafterFixture("dflash2"))), "dflash");
}

TEST(Start, ADamagedMtpHeadStopsItOnlyIfItWasNamed) {
  const EditedFixture target("hybrid", "{}", [](Tensors& all) { all.erase("mtp.norm.weight"); });
  EXPECT_FALSE(LoadTiny(target.path(), {}).executor->info().drafter);
  EXPECT_THAT(Refusal(target.path(), Pinned(kMtp, 3)), HasSubstr("mtp.norm.weight"));

  const EditedFixture stripped("hybrid", "{}", [](Tensors& all) {
    std::erase_if(all, [](const auto& named) { return named.first.starts_with("mtp."); });
  });
  EXPECT_THAT(Refusal(stripped.path(), Pinned(kMtp, 3)), HasSubstr("no MTP head (mtp.fc.weight)"));
  EXPECT_THAT(Refusal(kDense, Pinned(kMtp, 3)), HasSubstr("has no MTP head"));
  EXPECT_THAT(Refusal(kDense, Pinned(kMtp, 3), {.dummy_weights = true}), HasSubstr("no MTP head"));
}

TEST(Start, ADraftersCacheCountsInTheMemoryPlan) {
  const auto blocks = [](const SpeculativeConfig& config) {
    return LoadTiny(kDense, config, {.kv_cache_bytes = 100 * 14336}).executor->info().cache.blocks;
  };
  EXPECT_EQ(blocks(kPlain), 100);
  EXPECT_EQ(blocks(Pinned(kSelf, 3)), 100);
  EXPECT_EQ(blocks(Pinned(kDraftModel, 3, kDense)), 50);
  // 16 rows of 64 floats, and as many bytes of keys and values.
  EXPECT_EQ(blocks(Inferred(DrafterFixture("eagle3"))), 100 * 14336 / (14336 + 2 * 4096));
}

std::string RefusalOf(const char* name, const char* patch,
                      const std::function<void(Tensors&)>& edit = {}) {
  return Refusal(kDense, Inferred(EditedFixture(name, patch, edit).path()));
}

TEST(Start, RefusesATrainedHeadForAModelOfSeveralStreams) {
  EXPECT_THAT(Refusal(DrafterFixture("../models/qwen4"), Inferred(DrafterFixture("eagle3"))),
              HasSubstr("reads one residual stream, but this model has 3"));
}

TEST(Start, RefusesADrafterForAnotherModel) {
  for (const char* name : {"eagle", "eagle3", "dflash"}) {
    EXPECT_THAT(RefusalOf(name, R"({"hidden_size": 128})"), HasSubstr("the target is 64 wide"));
  }
  EXPECT_THAT(RefusalOf("eagle3_wide", R"({"target_hidden_size": 96})"), HasSubstr("is 64 wide"));
  for (const char* name : {"eagle", "eagle3", "dflash", "dense"}) {
    EXPECT_THAT(RefusalOf(name, R"({"vocab_size": 32000})"), HasSubstr("different tokenizers"));
  }
  const EditedFixture other("dense");
  other.SwapTokens(100, 101);
  EXPECT_THAT(Refusal(kDense, Inferred(other.path())),
              AllOf(HasSubstr("another tokenizer"), HasSubstr("token 100")));
  EXPECT_THAT(Refusal(kHybrid, Inferred(DrafterFixture("eagle3_modelopt"))),
              HasSubstr("the target has 4 layers"));
  EXPECT_THAT(RefusalOf("dflash", R"({"dflash_config": {"mask_token_id": 512}})"),
              HasSubstr("mask_token_id"));
}

TEST(Start, RefusesADrafterOfAnotherKind) {
  for (const auto& [patch, kind] :
       {std::pair{R"({"architectures": ["DSpineDraftModel"]})", "DSpine"},
        {R"({"architectures": ["LiLiCorrDraftModel"]})", "LiLiCorr"},
        {R"({"architectures": ["DFlashQwen3XPressModel"]})", "XPress"},
        {R"({"architectures": ["Gemma4DSparkModel"]})", "Gemma4DSpark"},
        {R"({"architectures": ["PEagleDraftModel"]})", "PEagle"},
        {R"({"architectures": ["DSparkDraftModel"], "model_type": "deepseek_v4"})",
         "DeepSeek-V4 DSpark"},
        {R"({"dflash_config": {"projector_type": "domino"}})", "domino"},
        {R"({"speculators_model_type": "dspine"})", "speculators dspine"}}) {
    EXPECT_THAT(RefusalOf("dflash", patch), HasSubstr(std::string(kind) + " drafter"));
  }
  EXPECT_THAT(Refusal(kDense, Pinned(kEagle3, 3, DrafterFixture("dspark"))),
              HasSubstr(R"(Set "method": "dspark")"));
  EXPECT_THAT(Refusal(kDense, Pinned(kEagle, 3, DrafterFixture("eagle3"))),
              HasSubstr(R"(Set "method": "eagle3")"));
  EXPECT_THAT(Refusal(kDense, Pinned(kDraftModel, 3, DrafterFixture("eagle"))),
              HasSubstr(R"(Set "method": "eagle")"));
  EXPECT_THAT(Refusal(kDense, Pinned(kDflash, 3, kDense)),
              HasSubstr(R"(Set "method": "draft_model")"));
}

TEST(Start, RefusesASettingThatItCannotHonour) {
  for (const auto& [name, key, value] : {std::tuple{"dspark", "markov_head_type", R"("rnn")"},
                                         {"dspark", "attention_mode", R"("mla")"},
                                         {"dspark", "dspark_draft_topk", "513"},
                                         {"dflash", "logit_scale", "0.25"},
                                         {"dflash", "use_aux_hidden_state", "false"},
                                         {"dflash2", "no_rope_layers", "[1]"},
                                         {"dflash2", "conv_group_size", "24"},
                                         {"dflash2", "selector_top_k", "0"},
                                         {"dflash2", "output_multiplier", "-1"}}) {
    const std::string patch = fmt::format(R"({{"dflash_config": {{"{}": {}}}}})", key, value);
    EXPECT_THAT(RefusalOf(name, patch.c_str()), HasSubstr(key));
  }
  EXPECT_THAT(RefusalOf("dflash_sinks", R"({"dflash_config": {"mask_token_id": 504}})"),
              HasSubstr("mask_embedding.pt is for token 505"));
}

TEST(Start, AccountsForEveryTensor) {
  for (const char* name : {"fc.weight", "d2t", "midlayer.hidden_norm.weight", "norm.weight"}) {
    EXPECT_THAT(RefusalOf("eagle3", "{}", [&](Tensors& all) { all.erase(name); }),
                HasSubstr(std::string("lacks the tensor ") + name));
  }
  const auto add = [](Tensors& all) { all["mtp.extra.weight"] = all.begin()->second; };
  for (const char* name : {"eagle3", "dflash", "dflash2", "dspark", "dense"}) {
    EXPECT_THAT(RefusalOf(name, "{}", add), HasSubstr("no use for the tensor mtp.extra.weight"));
  }
  EXPECT_THAT(Refusal(EditedFixture("hybrid", "{}", add).path(), Pinned(kMtp, 3)),
              HasSubstr("no use for the tensor mtp.extra.weight"));
  EXPECT_THAT(RefusalOf("eagle3", "{}", [](Tensors& all) { all.at("d2t").bytes[10] = 1; }),
              HasSubstr("d2t[1]"));
}

}  // namespace
}  // namespace lockstep::test
