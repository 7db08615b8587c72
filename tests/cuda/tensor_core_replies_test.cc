// Whole models on tensor cores, and every family in every arithmetic, through the engine, against
// the scalar recipes on the CPU.

#include <algorithm>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "base/log.h"
#include "cuda/cards.h"
#include "engine/engine.h"
#include "executor/load/load_runner.h"
#include "executor/local_executor.h"
#include "harness/workload.h"
#include "parallel/ranks.h"
#include "support/environment.h"
#include "support/tiny_models.h"
#include "text/vocabulary.h"

namespace lockstep::test {
namespace {

struct TensorCoreCase {
  std::string name;
  std::string model;  // Below tests/fixtures, with the drafters beside it.
  DraftMethod method{};
  ExecutorOptions options;
  int most_ranks = 1;
  std::string head;  // The drafter's folder, unless that is named for the method.
};

void PrintTo(const TensorCoreCase& each, std::ostream* out) { *out << each.name; }

std::vector<TensorCoreCase> TensorCoreCases() {
  using enum DraftMethod;
  std::vector<TensorCoreCase> all;
  const auto add = [&](const std::string& name, const char* model, DraftMethod method,
                       ExecutorOptions options, int most_ranks, const char* head = "") {
    for (const Arithmetic arithmetic : {Arithmetic::kAmpere, Arithmetic::kHopper}) {
      options.arithmetic = arithmetic;
      all.push_back({name + "_" + NameOf(arithmetic), model, method, options, most_ranks, head});
    }
  };
  add("hybrid_mtp", "drafters/hybrid", kMtp, {}, 1);
  if (!FullRun()) return all;

  add("gemma_assistant", "drafters/gemma", kAssistant, {}, 2);
  add("dense_dspark", "drafters/dense", kDspark, {}, 2);
  add("dense_dflash2", "drafters/dense", kDflash, {}, 2, "dflash2");
  const auto random = [&](const char* name, const char* model, DraftMethod method,
                          ExecutorOptions options) {
    options.dummy_weights = true;
    add(name, model, method, options, 3);
  };
  random("dense_float16", "parallel/dense", kEagle3, {.dtype = DType::kFloat16});
  random("dense_int8", "parallel/dense", kDraftModel, {.quantization = Quantization::kInt8});
  random("hybrid_bfloat16", "parallel/hybrid", kEagle, {});
  random("hybrid_int4", "parallel/hybrid", kEagle3, {.quantization = Quantization::kInt4});
  random("gpt_oss_bfloat16", "parallel/gpt_oss", kEagle, {});
  random("gpt_oss_mxfp4", "parallel/gpt_oss", kDflash,
         {.kv_cache_dtype = DType::kFloat8E4M3,
          .hf_overrides = R"({"quantization_config": {"quant_method": "mxfp4",
                              "modules_to_not_convert": ["model.layers.*.self_attn"]}})"});
  for (const std::string& family : TinyFamilies()) {
    const std::string model = "models/" + family;
    add("family_" + family, model.c_str(), kNgram, {.dtype = DType::kBFloat16}, 1);
    all.push_back({"family_" + family + "_portable",
                   model,
                   kNgram,
                   {.kv_cache_dtype = DType::kFloat8E4M3, .arithmetic = Arithmetic::kPortable},
                   2});
  }
  for (const std::string& family : TinyFamiliesWithMtp()) {
    const std::string model = "models/" + family;
    add("mtp_" + family, model.c_str(), kMtp, {.dtype = DType::kBFloat16}, 1);
    all.push_back(
        {"mtp_" + family + "_portable", model, kMtp, {.arithmetic = Arithmetic::kPortable}, 2});
  }
  return all;
}

// The first prompt is longer than a block and than gpt-oss's window, and comes again at the end.
// Its replies have only two tokens to choose from, so that even random weights accept drafts.
std::vector<Request> RequestsWithARepeat(int max_tokens) {
  std::vector<Request> requests = MixedRequests(2);
  requests[0] = {.sampling = {.allowed_token_ids = {TokenId{10}, TokenId{11}}}, .logprobs = 2};
  for (int i = 0; i < 27; ++i) requests[0].prompt.tokens.push_back(TokenId{10 + i * i % 37});
  requests[0].stopping = {.max_tokens = max_tokens};
  requests[1].prompt.tokens.resize(std::min(Count(requests[1].prompt.tokens), 5));
  requests[1].stopping = {.max_tokens = 4};
  requests.push_back(requests[0]);
  return requests;
}

// Serves the last request only after the others have ended.
std::vector<Transcript> ServeWith(Runner& runner, const EngineOptions& options,
                                  std::span<const Request> requests, int at_once) {
  const Vocabulary none(std::vector<Vocabulary::Entry>{});
  LocalExecutor executor(runner);
  Engine engine(executor, none, options);
  std::vector<Transcript> replies = Serve(engine, requests.first(requests.size() - 1), at_once);
  replies.push_back(Serve(engine, requests.last(1), 1).front());
  return replies;
}

using TensorCores = testing::TestWithParam<TensorCoreCase>;

TEST_P(TensorCores, GiveTheRecipesReplyWhateverTheBatchChunksDraftsCacheHitsAndRanks) {
  const TensorCoreCase& each = GetParam();
  const Cards cards(*each.options.arithmetic, each.most_ranks);
  if (cards.count() == 0) GTEST_SKIP() << "No GPU has this arithmetic";
  SetLogLevel(LogLevel::kError);
  const std::filesystem::path folder = Fixture(each.model);
  // A lookup has nothing to go by until the reply has some length.
  const bool looks_up = each.method == DraftMethod::kNgram;
  const std::vector<Request> requests = RequestsWithARepeat(looks_up ? 14 : 7);
  ExecutorOptions options = each.options;
  options.threads = 1;
  options.max_model_len = 64;
  options.max_batch_tokens = 64;
  options.max_num_seqs = 4;
  options.blocks = 64;
  options.poison_stale_slots = true;

  const auto cpu = LoadRunner(folder, options);
  const auto expected = ServeWith(
      *cpu, {.speculation = {.num_speculative_tokens = 0}, .enable_prefix_caching = false},
      requests, 1);

  EngineOptions busy{
      .scheduler = {.long_prefill_token_threshold = 19},
      .speculation = {.num_speculative_tokens = 3, .adaptive = false, .method = each.method}};
  if (each.method != DraftMethod::kMtp && !looks_up) {
    busy.speculation.model =
        folder.parent_path() / (each.head.empty() ? NameOf(each.method) : each.head);
  }
  options.device = DeviceChoice::kCuda;
  if (!looks_up) options.drafter = DrafterOptions{each.method, busy.speculation.model};
  std::vector<int> sizes;
  for (int size = 2; size <= cards.count(); ++size) sizes.push_back(size);
  Ensemble gpus(folder, options, sizes);
  const auto actual = ServeWith(gpus, busy, requests, Count(requests));

  EXPECT_EQ(gpus.difference(), "");
  EXPECT_EQ(gpus.info().fingerprint, cpu->info().fingerprint);
  for (int i = 0; i < Count(requests); ++i) {
    EXPECT_NE(expected[i].finish->reason, FinishReason::kError);
    EXPECT_EQ(Difference(actual[i], expected[i]), std::nullopt) << "request " << i;
  }
  const Usage usage = TotalUsage(actual);
  EXPECT_GT(usage.accepted_draft_tokens, 0);
  EXPECT_GT(usage.rejected_draft_tokens, 0);
  EXPECT_GT(usage.cached_tokens, 0);
}

INSTANTIATE_TEST_SUITE_P(Engine, TensorCores, testing::ValuesIn(TensorCoreCases()),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace lockstep::test
