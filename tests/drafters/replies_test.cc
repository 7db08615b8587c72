// No drafter changes a bit of a reply.

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "fixtures.h"
#include "harness.h"
#include "harness/workload.h"
#include "support/full_test.h"

namespace lockstep::test {
namespace {

using enum DraftMethod;

// Text in the language that the targets know.
const std::vector<std::vector<TokenId>>& Prompts() {
  static const auto kPrompts = ReadReference("eagle3").acceptance.at("dense").prompts;
  return kPrompts;
}

std::vector<TokenId> Text(int length) {
  std::vector<TokenId> text;
  for (const auto& prompt : Prompts()) text.insert(text.end(), prompt.begin(), prompt.end());
  text.resize(length);
  return text;
}

// Requests with every kind of option, and among them plain ones in that language.
std::vector<Request> Workload(int count) {
  std::vector<Request> requests = MixedRequests(count);
  for (int i = 0; i < count; i += 3) {
    requests[i] = Continue(Prompts()[i % Prompts().size()], 24);
    requests[i].sampling.temperature = i % 2 == 0 ? 0 : 1;
    requests[i].sampling.seed = i;
  }
  return requests;
}

void ExpectSameWithDrafts(const Outcome& actual, const Outcome& plain) {
  EXPECT_EQ(Differences(actual, plain), "");
  EXPECT_GT(actual.usage.accepted_draft_tokens, 0);
  EXPECT_GT(actual.usage.rejected_draft_tokens, 0);
}

struct Pairing {
  DraftMethod method{};
  std::string target;
  std::string name{NameOf(method)};  // Also the folder of a head.

  SpeculativeConfig Config(int k) const {
    if (name == "draft_model") return Pinned(method, k, target == "dense" ? kHybrid : kDense);
    const bool head = exists(DrafterFixture(name));
    return head ? Pinned(method, k, DrafterFixture(name)) : Pinned(method, k);
  }
};

std::vector<Pairing> AllPairings() {
  std::vector<Pairing> pairings{{kMtp, "hybrid"}, {kAssistant, "gemma"}};
  // The heads were not trained on Gemma, but it has the tables of their targets.
  for (const DraftMethod method : {kEagle3, kDflash, kDspark, kSelf}) {
    if (FullRun() || method == kEagle3) pairings.push_back({method, "gemma"});
  }
  if (FullRun()) pairings.push_back({kDraftModel, "dense", "gemma"});
  for (const char* target : {"dense", "hybrid"}) {
    for (const DraftMethod method :
         {kNgram, kSuffix, kEagle, kEagle3, kDflash, kDspark, kDraftModel, kSelf}) {
      pairings.push_back({method, target});
    }
    pairings.push_back({kDflash, target, "dflash2"});
  }
  return pairings;
}

class EveryMethod : public testing::TestWithParam<Pairing> {
 protected:
  const std::filesystem::path target = DrafterFixture(GetParam().target);
  const std::vector<Request> requests = Workload(FullRun() ? 240 : 48);
};

TEST_P(EveryMethod, GivesTheBitsOfNoSpeculationAtEveryLengthAloneAndInACrowd) {
  TinyServer plainest(target, kPlain);
  const Outcome plain = plainest.Run(requests);
  for (const int k : {1, 2, 5, 15}) {
    SCOPED_TRACE(testing::Message() << "k = " << k);
    TinyServer alone(target, GetParam().Config(k));
    EXPECT_EQ(alone.info().fingerprint, plainest.info().fingerprint);
    ExpectSameWithDrafts(alone.Run(std::span(requests).first(requests.size() / 3)), plain);
    ExpectSameWithDrafts(TinyServer(target, GetParam().Config(k)).Run(requests, 40), plain);
  }
}

TEST_P(EveryMethod, GivesThemWithAnAdaptiveLengthInATinyFp8Cache) {
  const ExecutorOptions fp8{.kv_cache_dtype = DType::kFloat8E4M3};
  const Outcome plain = TinyServer(target, kPlain, fp8).Run(requests);
  SpeculativeConfig adaptive = GetParam().Config(15);
  adaptive.adaptive = true;
  ExecutorOptions tiny = fp8;
  tiny.threads = 2;
  tiny.max_batch_tokens = 64;
  tiny.blocks = 24;
  const Outcome squeezed = TinyServer(target, adaptive, tiny).Run(requests, 40);
  EXPECT_EQ(Differences(squeezed, plain), "");
  EXPECT_GT(squeezed.rounds, 0);
  EXPECT_GT(squeezed.usage.preemptions, 0);
}

INSTANTIATE_TEST_SUITE_P(Replies, EveryMethod, testing::ValuesIn(AllPairings()),
                         [](const auto& each) {
                           return each.param.name + "_on_" + each.param.target;
                         });

class EveryFamily : public testing::TestWithParam<std::string> {
 protected:
  EveryFamily() {
    for (Request& request : requests) {
      // A draft that goes past a stop counts as rejected.
      request.stopping = {.max_tokens = request.stopping.max_tokens, .ignore_eos = true};
    }
  }

  const std::filesystem::path target = Fixture("models/" + GetParam());
  std::vector<Request> requests = Workload(FullRun() ? 120 : 24);
};

// One stale row of its cache, or other noise, would have a draft rejected.
TEST_P(EveryFamily, DraftingForItselfIsAlwaysAccepted) {
  const auto check = [&](const ExecutorOptions& options, int at_once) {
    const Outcome outcome =
        TinyServer(target, Pinned(kDraftModel, 5, target), options).Run(requests, at_once);
    EXPECT_GT(outcome.usage.accepted_draft_tokens, outcome.usage.completion_tokens / 3);
    EXPECT_EQ(outcome.usage.rejected_draft_tokens, 0);
    return outcome.usage;
  };
  EXPECT_GT(check({}, 1).cached_tokens, 0);
  check({.kv_cache_dtype = DType::kFloat8E4M3, .quantization = Quantization::kInt8}, 40);
  EXPECT_GT(check({.max_batch_tokens = 100, .blocks = 20}, 40).preemptions, 0);
}

TEST_P(EveryFamily, ItsFourBitCopyChangesNothing) {
  ExpectSameWithDrafts(TinyServer(target, Pinned(kSelf, 5)).Run(requests, 40),
                       TinyServer(target, kPlain).Run(requests));
}

INSTANTIATE_TEST_SUITE_P(Replies, EveryFamily,
                         testing::Values("llama", "qwen3_moe", "qwen3_next", "qwen3_5", "gpt_oss",
                                         "qwen4_moe", "glm_moe_dsa"),
                         [](const auto& each) { return each.param; });

TEST(Replies, TheFourBitCopyIsMostlyRight) {
  std::vector<Request> requests;
  for (const auto& prompt : Prompts()) {
    requests.push_back(Continue(prompt, 48));
    requests.back().sampling = {.temperature = 1, .seed = requests.size()};
  }
  for (const std::filesystem::path& target : {kDense, kHybrid}) {
    EXPECT_GT(TinyServer(target, Pinned(kSelf, 5)).Run(requests, 16).mean_length(), 4);
  }
}

TEST(Replies, AnMtpHeadWithExpertsChangesNothing) {
  const std::vector<Request> requests = Workload(12);
  for (const char* name : {"models/qwen3_next", "models/qwen3_5_moe"}) {
    const ExecutorOptions random{.dummy_weights = true};
    ExpectSameWithDrafts(TinyServer(Fixture(name), Pinned(kMtp, 3), random).Run(requests, 12),
                         TinyServer(Fixture(name), kPlain, random).Run(requests));
  }
}

FULL_TEST(RealModel, DraftsForItself) {
  const auto folder = RealModel();
  if (!folder) GTEST_SKIP() << "LOCKSTEP_TEST_MODEL is not set";
  const ServedModel model = LoadTiny(*folder, kPlain);
  std::vector<Request> requests(2, Continue(model.tokenizer->Encode("Bread is made by", true), 32));
  requests[1].sampling = {.temperature = 1, .seed = 1};
  const Outcome plain = TinyServer(*folder, kPlain).Run(requests, 2);

  const Outcome copy = TinyServer(*folder, Pinned(kSelf, 3)).Run(requests, 2);
  EXPECT_EQ(Differences(copy, plain), "");
  EXPECT_GT(copy.mean_length(), 2);

  const Outcome twin = TinyServer(*folder, Pinned(kDraftModel, 3, *folder)).Run(requests, 2);
  EXPECT_EQ(Differences(twin, plain), "");
  EXPECT_GT(twin.usage.accepted_draft_tokens, 40);
  EXPECT_EQ(twin.usage.rejected_draft_tokens, 0);
}

TEST(KnownFailures, Vllm39273NgramOnAHybridModel) {
  std::vector<Request> requests{Continue(std::vector(30, TokenId{10}), 200)};
  requests[0].sampling = {.seed = 1, .allowed_token_ids = {TokenId{10}, TokenId{11}, TokenId{12}}};
  const std::filesystem::path target = Fixture("models/qwen3_5");
  const Outcome outcome = TinyServer(target, Pinned(kNgram, 5)).Run(requests);
  ExpectSameWithDrafts(outcome, TinyServer(target, kPlain).Run(requests));
  EXPECT_LT(outcome.rounds + outcome.usage.accepted_draft_tokens, 199) << "Every step had a draft";
}

TEST(KnownFailures, Vllm53051APromptAsLongAsAVerifyStep) {
  std::vector<Request> requests;
  for (int i = 0; i < 14 * 3; ++i) {
    const auto prompt = Prompts()[i % 3].begin();
    requests.push_back(Continue({prompt, prompt + 1 + i / 3}, 16));
    requests.back().sampling.allowed_token_ids = {TokenId{10}, TokenId{11}};
  }
  requests.push_back(Continue(Text(38), 16));
  const Outcome plain = TinyServer(kHybrid, kPlain).Run(requests);
  for (const int at_once : {1, 3}) {
    for (const DraftMethod method : {kNgram, kMtp}) {
      TinyServer server(kHybrid, Pinned(method, 5), {.max_batch_tokens = 32});
      ExpectSameWithDrafts(server.Run(requests, at_once), plain);
    }
  }
}

TEST(KnownFailures, Vllm53912PrefixCachingWithMtp) {
  TinyServer server(kHybrid, Pinned(kMtp, 3));
  std::vector<TokenId> history = Prompts()[0];
  const Outcome first = server.Run(std::vector{Continue(history, 60)});
  for (const auto& more : {first.replies[0].tokens, Text(4)}) {
    history.insert(history.end(), more.begin(), more.end());
  }
  const std::vector<Request> next{Continue(history, 40)};
  const Outcome cold = TinyServer(kHybrid, kPlain).Run(next);
  for (int i = 0; i < 2; ++i) {
    const Outcome warm = server.Run(next);
    EXPECT_GE(warm.usage.cached_tokens, 112);
    ExpectSameWithDrafts(warm, cold);
  }
}

TEST(KnownFailures, Vllm48894APromptBeyondTheDraftersPositions) {
  const EditedFixture drafter("eagle3", R"({"max_position_embeddings": 64})");
  const std::vector<Request> requests{Continue(Text(60), 32), Continue(Text(200), 32)};
  ExpectSameWithDrafts(TinyServer(kDense, Pinned(kEagle3, 5, drafter.path())).Run(requests),
                       TinyServer(kDense, kPlain).Run(requests));
}

TEST(KnownFailures, Vllm10913DifferentlyPaddedVocabularies) {
  const EditedFixture padded("dense", R"({"vocab_size": 640})", [](Tensors& all) {
    for (const char* name : {"model.embed_tokens.weight", "lm_head.weight"}) {
      TensorBytes& tensor = all.at(name);
      tensor.shape[0] = 640;
      tensor.bytes += tensor.bytes.substr(0, tensor.bytes.size() / 4);
    }
  });
  std::vector<Request> requests = Workload(6);
  const Outcome smaller = TinyServer(kDense, Pinned(kDraftModel, 5, padded.path())).Run(requests);
  EXPECT_EQ(Differences(smaller, TinyServer(kDense, kPlain).Run(requests)), "");
  EXPECT_GT(smaller.usage.accepted_draft_tokens, 0);
  EXPECT_EQ(smaller.usage.rejected_draft_tokens, 0);

  requests[0].sampling.logit_bias = {{TokenId{600}, 100}};
  const Outcome plain = TinyServer(padded.path(), kPlain).Run(requests);
  ASSERT_THAT(plain.replies[0].tokens, testing::Contains(TokenId{600}));
  for (const auto& config : {Pinned(kDraftModel, 5, kDense), Pairing{kEagle3}.Config(5),
                             Pinned(kDflash, 5, DrafterFixture("dflash_speculators")),
                             Pinned(kDspark, 5, DrafterFixture("dspark_speculators")),
                             Pinned(kDflash, 5, DrafterFixture("dflash2"))}) {
    const Outcome larger = TinyServer(padded.path(), config).Run(requests);
    EXPECT_EQ(Differences(larger, plain), "");
    EXPECT_GT(larger.replies[0].usage.rejected_draft_tokens, 0);
  }
  // This head borrows the larger output matrix, but has no bias for the padding.
  ExpectSameWithDrafts(TinyServer(padded.path(), Pairing{kDspark}.Config(5)).Run(requests), plain);
}

TEST(KnownFailures, Sglang27908AnEagle3HeadWithoutAnOutputMatrix) {
  const auto strip = [](Tensors& all) {
    for (const char* name : {"lm_head.weight", "d2t", "t2d"}) all.erase(name);
  };
  EXPECT_THAT(Refusal(kDense, Pinned(kEagle3, 5, EditedFixture("eagle3", "{}", strip).path())),
              testing::HasSubstr("lacks the tensor lm_head.weight"));

  const EditedFixture whole("eagle3_modelopt", R"({"draft_vocab_size": 512})");
  const ServedModel model =
      LoadTiny(kDense, Pinned(kEagle3, 5, whole.path()), {.dtype = DType::kFloat32});
  const Reference reference = ReadReference("eagle3_modelopt");
  EXPECT_EQ(Stepper(*model.executor, reference.tokens, {.temperature = 0}).Draft(5),
            reference.rounds[0].drafts);
}

TEST(KnownFailures, Vllm41559DflashWithAnFp8Cache) {
  const std::vector<Request> requests = Workload(12);
  for (const DType type : {DType::kFloat8E4M3, DType::kFloat8E5M2}) {
    TinyServer server(kDense, Pinned(kDflash, 5, DrafterFixture("dflash")),
                      {.kv_cache_dtype = type});
    ExpectSameWithDrafts(server.Run(requests, 4),
                         TinyServer(kDense, kPlain, {.kv_cache_dtype = type}).Run(requests));
  }
}

}  // namespace
}  // namespace lockstep::test
