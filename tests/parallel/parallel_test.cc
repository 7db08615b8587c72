// The number of ranks changes no bit, and each holds only its share.

#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/log.h"
#include "base/rank_fault.h"
#include "checkpoint/checkpoint_folder.h"
#include "checkpoint/safetensors.h"
#include "executor/load/load_plan.h"
#include "executor/load/load_runner.h"
#include "executor/rank_runner.h"
#include "harness/workload.h"
#include "parallel/gloo_communicator.h"
#include "parallel/shard.h"
#include "ranks.h"
#include "support/environment.h"
#include "support/tiny_models.h"
#include "traffic.h"

namespace lockstep::test {
namespace {

using enum DraftMethod;
using testing::HasSubstr;
using testing::ThrowsMessage;

const SpeculativeConfig kPlain{.num_speculative_tokens = 0};

SpeculativeConfig Pinned(DraftMethod method, const std::string& fixtures,
                         std::string_view head = {}) {
  SpeculativeConfig config{.num_speculative_tokens = 3, .adaptive = false, .method = method};
  if (method != kMtp && method != kSelf)
    config.model = Fixture(fixtures) / (head.empty() ? NameOf(method) : head);
  return config;
}

std::vector<Request> Requests(int count, int max_tokens) {
  std::vector<Request> requests = MixedRequests(count);
  for (Request& request : requests) {
    request.stopping = {.max_tokens = std::min(request.stopping.max_tokens, max_tokens)};
  }
  return requests;
}

void ExpectSameWithDrafts(const Comparison& comparison) {
  EXPECT_EQ(comparison.difference, "");
  EXPECT_GT(TotalUsage(comparison.replies).accepted_draft_tokens, 0);
  EXPECT_GT(TotalUsage(comparison.replies).rejected_draft_tokens, 0);
}

std::string Stored(std::string_view quantization_config) {
  return fmt::format(R"({{"quantization_config": {}}})", quantization_config);
}

struct Pairing {
  std::string model;
  DraftMethod method{};
  std::vector<int> sizes;
  std::string head{NameOf(method)};  // The drafter's folder, if it has one.
};

void PrintTo(const Pairing& pairing, std::ostream* out) {
  *out << pairing.model << "_" << pairing.head;
}

// The quick run still has every model at 3 and 8 ranks, and every drafter.
std::vector<Pairing> Pairings() {
  if (!FullRun()) {
    return {{"dense", kEagle, {8}},    {"dense", kSelf, {3}},
            {"hybrid", kMtp, {3, 8}},  {"hybrid", kDraftModel, {2, 4}},
            {"gpt_oss", kDflash, {8}}, {"gpt_oss", kEagle3, {3}},
            {"dense", kDspark, {3}},   {"hybrid", kDflash, {4}, "dflash2"}};
  }
  const std::vector sizes{2, 3, 4, 8};
  std::vector<Pairing> all{{"hybrid", kMtp, sizes}};
  for (const char* model : {"dense", "hybrid", "gpt_oss"}) {
    for (const DraftMethod method : {kEagle, kEagle3, kDflash, kDspark, kDraftModel, kSelf}) {
      all.push_back({model, method, sizes});
    }
    all.push_back({model, kDflash, sizes, "dflash2"});
  }
  return all;
}

using EveryDrafter = testing::TestWithParam<Pairing>;

TEST_P(EveryDrafter, GivesTheBitsOfALoneRankInFortyStreams) {
  const auto& [model, method, sizes, head] = GetParam();
  ExecutorOptions options{.quantization = Quantization::kInt8, .dummy_weights = true};
  if (model == "hybrid") options.quantization = Quantization::kFp8;
  // "self" would be no other model than one that has 4 bits already.
  if (model == "dense" && method != kSelf) options.quantization = Quantization::kInt4;
  if (model == "gpt_oss" && method != kSelf) {
    options.hf_overrides = Stored(
        R"({"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]})");
  }
  ExpectSameWithDrafts(CompareSizes(Fixture("parallel/" + model), options,
                                    Pinned(method, "parallel", head), sizes,
                                    Requests(40, FullRun() ? 10 : 6)));
}

INSTANTIATE_TEST_SUITE_P(Ranks, EveryDrafter, testing::ValuesIn(Pairings()),
                         testing::PrintToStringParamName());

TEST(Ranks, GiveTheBitsOfALoneRankWithTrainedDrafters) {
  const std::vector sizes = FullRun() ? std::vector{2, 3, 4} : std::vector{3};
  for (const SpeculativeConfig& config :
       {Pinned(kMtp, "drafters"), Pinned(kEagle3, "drafters"), Pinned(kEagle, "drafters"),
        Pinned(kDflash, "drafters"), Pinned(kDflash, "drafters", "dflash2"),
        Pinned(kDspark, "drafters")}) {
    SCOPED_TRACE(config.model.value_or("mtp"));
    ExpectSameWithDrafts(CompareSizes(Fixture("drafters/hybrid"), {}, config, sizes,
                                      FullRun() ? Requests(40, 20) : Requests(8, 8)));
  }
}

// The assistant has fewer query heads than the target, and so some ranks have none of their own.
TEST(Ranks, GiveTheBitsOfALoneRankWithAnAssistantThatReadsTheirCaches) {
  const std::vector sizes = FullRun() ? std::vector{2, 3, 4} : std::vector{3};
  ExpectSameWithDrafts(CompareSizes(Fixture("drafters/gemma"), {}, Pinned(kAssistant, "drafters"),
                                    sizes, FullRun() ? Requests(40, 20) : Requests(8, 8)));
}

// A lone request's drafts leave bands of a vocabulary of this size out.
TEST(Ranks, CutADraftersOutputMatrixAlike) {
  const ExecutorOptions options{.dummy_weights = true, .hf_overrides = R"({"vocab_size": 20000})"};
  ExpectSameWithDrafts(CompareSizes(Fixture("parallel/dense"), options, Pinned(kSelf, "parallel"),
                                    std::array{3}, Requests(1, 60)));
}

using EveryFamily = testing::TestWithParam<std::string>;

TEST_P(EveryFamily, GivesTheBitsOfALoneRankWithDraftsAndAnFp8Cache) {
  // With two tokens to choose from, even random weights repeat themselves. In the prompt, others
  // follow those two, so the first draft is rejected.
  Request request{.sampling = {.seed = 1, .allowed_token_ids = {TokenId{10}, TokenId{11}}},
                  .stopping = {.max_tokens = 24},
                  .logprobs = 2,
                  .prompt_logprobs = 1};
  request.prompt.tokens = {TokenId{10}, TokenId{50}, TokenId{11}, TokenId{51}};
  for (int i = 0; i < 50; ++i) request.prompt.tokens.push_back(TokenId{i * 7 % 96});
  const SpeculativeConfig ngram{.num_speculative_tokens = 3,
                                .adaptive = false,
                                .prompt_lookup_min = 1,
                                .prompt_lookup_max = 2};
  const std::vector sizes = FullRun() ? std::vector{2, 3} : std::vector{3};
  const auto compare = [&](const SpeculativeConfig& speculation) {
    ExpectSameWithDrafts(
        CompareSizes(Fixture("models/" + GetParam()),
                     {.dtype = DType::kBFloat16, .kv_cache_dtype = DType::kFloat8E4M3}, speculation,
                     sizes, {&request, 1}));
  };
  compare(ngram);
  if (std::ranges::count(TinyFamiliesWithMtp(), GetParam()) > 0) compare(Pinned(kMtp, "models"));
}

INSTANTIATE_TEST_SUITE_P(Ranks, EveryFamily, testing::ValuesIn(TinyFamilies()),
                         [](const auto& each) { return each.param; });

TEST(Ranks, GiveTheBitsOfALoneRankForEveryStoredFormat) {
  int compared = 0;
  for (const auto& entry : std::filesystem::directory_iterator(Fixture("formats"))) {
    const std::filesystem::path& folder = entry.path();
    if (!exists(folder / "config.json")) continue;
    // Some of these know only 96 tokens.
    Request request{.stopping = {.max_tokens = 4}, .logprobs = 2, .prompt_logprobs = 1};
    for (int i = 0; i < 30; ++i) request.prompt.tokens.push_back(TokenId{i * 7 % 96});
    EXPECT_EQ(CompareSizes(folder, {}, kPlain, std::array{2}, {&request, 1}).difference, "")
        << folder;
    ++compared;
  }
  EXPECT_GE(compared, 16);
}

TEST(Ranks, MayCutThroughTheBlocksOfAFormat) {
  for (const char* format :
       {R"({"quant_method": "fp8", "weight_block_size": [128, 128]})",
        R"({"quant_method": "gptq", "bits": 4, "group_size": 32, "desc_act": true, "sym": false})",
        R"({"quant_method": "awq", "bits": 4, "group_size": 32, "zero_point": true})",
        R"({"quant_method": "modelopt", "quant_algo": "NVFP4"})"}) {
    const ExecutorOptions options{.dummy_weights = true, .hf_overrides = Stored(format)};
    EXPECT_EQ(
        CompareSizes(Fixture("parallel/hybrid"), options, kPlain, std::array{5}, Requests(2, 3))
            .difference,
        "")
        << format;
  }
}

TEST(Ranks, MayBeAsManyAsTheQueryHeadsAndNoMore) {
  const ExecutorOptions options{.dummy_weights = true};
  const std::filesystem::path folder = Fixture("parallel/dense");
  EXPECT_EQ(CompareSizes(folder, options, kPlain, std::array{12}, Requests(2, 3)).difference, "");
  EXPECT_THAT([&] { LoadRunner(folder, options, {.size = 13}); },
              ThrowsMessage<ConfigError>(HasSubstr("is 13, but the model has 12 query heads")));
}

// sglang#31071
TEST(Ranks, AgreeWhenEveryLogitTiesWithOneOnAnotherRank) {
  const MappedFile stored(Fixture("models/qwen3/model.safetensors"));
  std::string bytes(reinterpret_cast<const char*>(stored.bytes().data()), stored.bytes().size());
  for (const StoredTensor& tensor : ListTensors(stored)) {
    if (tensor.name != "lm_head.weight") continue;
    char* head = bytes.data() + (tensor.bytes.data() - stored.bytes().data());
    std::copy_n(head, tensor.bytes.size() / 2, head + tensor.bytes.size() / 2);
  }
  const TempDir folder;
  folder.Write("model.safetensors", bytes);
  copy_file(Fixture("models/qwen3/config.json"), folder.path() / "config.json");

  std::vector<Request> requests = Requests(16, 12);
  for (Request& request : requests) {
    request.sampling = {.temperature = 0};
    request.logprobs = 2;
  }
  const Comparison comparison =
      CompareSizes(folder.path(), {}, Pinned(kSelf, {}), std::array{2}, requests);
  ExpectSameWithDrafts(comparison);
  for (const Transcript& reply : comparison.replies) {
    for (int i = 0; i < Count(reply.tokens); ++i) {
      ASSERT_EQ(reply.scores[i].top[0].value, reply.scores[i].top[1].value);
      EXPECT_LT(ToIndex(reply.tokens[i]), 256);
    }
  }
}

TEST(Ranks, ExchangeFourTimesALayerAndOnceEachForTheEmbeddingAndTheHead) {
  const auto expect = [](const char* model, int mixed_and_activations) {
    for (const int tokens : {1, 20}) {
      const Traffic traffic = MeasureTraffic(Fixture(model), 4, tokens);
      EXPECT_EQ(traffic.exchanges, 4 * 2 + 2) << model;
      EXPECT_EQ(traffic.floats, tokens * (160 + mixed_and_activations + 2 * 2 * 160 + 500))
          << model;
    }
  };
  expect("parallel/dense", 2 * (12 * 16 + 352));
  expect("parallel/hybrid", 6 * 24 + 8 * 16 + 2 * (2 * 96 + 288));
  expect("parallel/gpt_oss", 2 * (10 * 16 + 2 * 288));
}

TEST(Shares, OfWeightsCacheAndStateShrinkWithTheNumberOfRanks) {
  SetLogLevel(LogLevel::kError);
  const auto needs = [](int ranks) {
    // Few enough layers and experts for any machine.
    return PlanFromConfig(
               CheckpointFolder("bench/shapes/qwen3.6-35b-a3b"),
               {.quantization = Quantization::kInt4,
                .hf_overrides = R"({"num_hidden_layers": 4, "num_experts": 8, "vocab_size": 8192})",
                .drafter = DrafterOptions{kMtp},
                .threads = 1,
                .max_model_len = 64,
                .max_batch_tokens = 16,
                .max_num_seqs = 1},
               ranks)
        .needs;
  };
  const MemoryNeeds lone = needs(1);
  for (const int ranks : {2, 8}) {
    const MemoryNeeds shared = needs(ranks);
    EXPECT_GE(shared.weight_bytes * ranks, lone.weight_bytes);
    EXPECT_LT(shared.weight_bytes * ranks, lone.weight_bytes * 11 / 10);
    EXPECT_EQ(shared.state_bytes * ranks, lone.state_bytes);
    EXPECT_EQ(shared.kv_block_bytes * 2, lone.kv_block_bytes);  // It has two KV heads.
    EXPECT_LE(shared.drafter_block_bytes * 2, lone.drafter_block_bytes);
  }
}

TEST(Shares, OfHeadsCoverEachOnceAndKeepGroupsEqual) {
  for (int groups = 1; groups <= 8; ++groups) {
    for (int group_size = 1; group_size <= 7; ++group_size) {
      const int heads = groups * group_size;
      for (int size = 1; size <= heads + 3; ++size) {
        int next = 0;
        for (int rank = 0; rank < size; ++rank) {
          const auto [held, keys, columns] = SplitHeads({rank, size}, heads, groups, 1);
          ASSERT_EQ(held.first, next);
          next = columns.bounds()[rank + 1];
          ASSERT_EQ(held.count, size > heads ? std::max(next - held.first, 1) : next - held.first);
          ASSERT_EQ(held.count % keys.count, 0);
          ASSERT_LE(keys.count, CeilDiv(groups, size));
          for (int i = 0; i < held.count; ++i) {
            ASSERT_EQ(keys.first + i / (held.count / keys.count), (held.first + i) / group_size);
          }
        }
        ASSERT_EQ(next, heads);
      }
    }
  }
}

TEST(Start, GivesAllRanksOnePlanThatFitsTheLargestShare) {
  SetLogLevel(LogLevel::kError);
  // One rank has two of the three KV heads, and the other has one.
  constexpr int kBlockBytes = 2 * 2 * 2 * 16 * 16 * 2;
  const std::vector<RankGroup> group = MakeGroup(2);
  OnEachRank(2, [&](int rank) {
    const auto runner = LoadRunner(
        Fixture("parallel/dense"),
        {.dummy_weights = true, .threads = 1, .kv_cache_bytes = 100 * kBlockBytes}, group[rank]);
    EXPECT_EQ(runner->info().cache.blocks, 100);
  });
}

TEST(Start, DividesAHostsMemoryAmongItsRanks) {
  const auto total = [](int ranks) {
    return PlanFromConfig(CheckpointFolder(Fixture("parallel/dense")), {}, ranks).available.total;
  };
  EXPECT_EQ(total(4), total(1) / 4);
}

TEST(Start, RefusesRanksWithOtherNumericSettings) {
  SetLogLevel(LogLevel::kError);
  const std::vector<RankGroup> group = MakeGroup(2);
  OnEachRank(2, [&](int rank) {
    const ExecutorOptions options{
        .quantization = rank == 0 ? Quantization::kInt8 : Quantization::kInt4, .threads = 1};
    EXPECT_THAT([&] { LoadRunner(Fixture("models/qwen3"), options, group[rank]); },
                ThrowsMessage<ConfigError>(HasSubstr("differ in their checkpoint")));
  });
}

TEST(Start, RefusesRanksOfDifferentArithmeticsAndNamesThem) {
  SetLogLevel(LogLevel::kError);
  const std::vector<RankGroup> group = MakeGroup(2);
  OnEachRank(2, [&](int rank) {
    const ExecutorOptions options{
        .dtype = DType::kBFloat16,
        .arithmetic = rank == 0 ? Arithmetic::kAmpere : Arithmetic::kHopper,
        .threads = 1};
    EXPECT_THAT(
        [&] { LoadRunner(Fixture("models/qwen3"), options, group[rank]); },
        ThrowsMessage<ConfigError>(HasSubstr("ampere arithmetic and rank 1 in the hopper")));
  });
}

class Gloo : public testing::Test {
 protected:
  void Connect(int size, Seconds timeout = Seconds(60)) {
    std::vector<RankGroup> group = MakeGroup(size);
    ranks.resize(size);
    OnEachRank(size, [&](int rank) {
      group[rank].timeout = timeout;
      ranks[rank] = ConnectGloo(group[rank]);
    });
  }

  // Each rank contributes a column.
  void Gather(int rank, int rows = 1) {
    const int size = Count(ranks);
    std::vector<float> values(rows * size);
    std::vector<int> bounds(size + 1);
    std::iota(bounds.begin(), bounds.end(), 0);
    ranks[rank]->AllGather(std::array{SplitMatrix{{values.data(), rows, size, size}, bounds}});
  }

  std::vector<std::unique_ptr<Communicator>> ranks;
};

TEST_F(Gloo, GathersFarMoreThanASocketHoldsAndLeavesPaddingAlone) {
  constexpr int kRows = 600;
  constexpr int kStride = 4100;
  const std::array<std::array<int, 4>, 2> bounds{{{0, 1001, 1001, 4097}, {0, 0, 4000, 4097}}};
  Connect(3);
  OnEachRank(3, [&](int rank) {
    std::vector<float> values(2 * kRows * kStride, -1);
    std::vector<float> expected = values;
    const Matrix all{values.data(), 2 * kRows, 4097, kStride};
    for (int row = 0; row < all.rows; ++row) {
      const auto& own = bounds[row / kRows];
      float* right = &expected[row * kStride];
      std::iota(right, right + all.cols, static_cast<float>(row * kStride));
      std::copy(right + own[rank], right + own[rank + 1], all.Row(row) + own[rank]);
    }
    ranks[rank]->AllGather(std::array{SplitMatrix{all.Rows(0, kRows), bounds[0]},
                                      SplitMatrix{all.Rows(kRows, kRows), bounds[1]}});
    EXPECT_TRUE(values == expected) << "on rank " << rank;
  });
}

TEST_F(Gloo, ADeadRankIsAFaultOnAllOthersFromThenOn) {
  Connect(3);
  ranks[2].reset();
  OnEachRank(2, [&](int rank) {
    EXPECT_THAT([&] { Gather(rank, 100000); }, ThrowsMessage<RankFault>(HasSubstr("lost rank")));
    EXPECT_THROW(Gather(rank), RankFault);
  });
}

TEST_F(Gloo, AFrozenRankIsAFaultAfterTheTimeout) {
  Connect(2, Seconds(1));
  EXPECT_THAT([&] { Gather(0); }, ThrowsMessage<RankFault>(HasSubstr("lost rank 1: Read timeout")));
}

TEST_F(Gloo, ARankThatIsOutOfStepIsNotBelieved) {
  Connect(2);
  OnEachRank(2, [&](int rank) { EXPECT_THROW(Gather(rank, 1 + rank), RankFault); });
}

TEST_F(Gloo, ARankThatFailsInAStepHangsUp) {
  struct Failing final : Runner {
    const ExecutorInfo& info() const override { return empty; }
    BatchResult Run(const Batch& /*batch*/) override { throw std::bad_alloc(); }
    ExecutorInfo empty;
  };
  Connect(2);
  const auto runner = CreateRankRunner(std::make_unique<Failing>(), std::move(ranks[1]), 1);
  EXPECT_THAT([&] { runner->Run({}); }, ThrowsMessage<RankFault>(HasSubstr("bad_alloc")));
  EXPECT_THROW(runner->Draft({}), RankFault);
  EXPECT_THAT([&] { Gather(0); }, ThrowsMessage<RankFault>(testing::Not(HasSubstr("timeout"))));
}

TEST_F(Gloo, RefusesToListenWithoutAnAddress) {
  EXPECT_THAT([] { ConnectGloo({.size = 2, .address = ""}); },
              ThrowsMessage<ConfigError>(HasSubstr("cannot listen on")));
}

}  // namespace
}  // namespace lockstep::test
