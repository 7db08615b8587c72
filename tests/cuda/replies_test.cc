// Whole models on a GPU in the portable arithmetic, through the engine, against the CPU.

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "base/log.h"
#include "checkpoint/digest.h"
#include "engine/engine.h"
#include "executor/load/load_runner.h"
#include "executor/local_executor.h"
#include "harness/workload.h"
#include "ops/cuda/cuda_ops.h"
#include "parallel/ranks.h"
#include "support/environment.h"
#include "support/full_test.h"
#include "text/vocabulary.h"

namespace lockstep::test {
namespace {

using enum DraftMethod;

struct Pairing {
  std::string name;
  std::string model;  // Below tests/fixtures, with the drafters beside it.
  DraftMethod method{};
  ExecutorOptions options;
  std::string head{NameOf(method)};  // The drafter's folder, if it has one.
};

void PrintTo(const Pairing& pairing, std::ostream* out) { *out << pairing.name; }

std::vector<Pairing> Pairings() {
  const ExecutorOptions mxfp4{.kv_cache_dtype = DType::kFloat8E4M3,
                              .dummy_weights = true,
                              .hf_overrides = R"({"quantization_config": {"quant_method": "mxfp4",
                          "modules_to_not_convert": ["model.layers.*.self_attn"]}})"};
  const ExecutorOptions int8{.quantization = Quantization::kInt8};
  // In float32 a drafter always borrows the head. Otherwise it takes a 4-bit copy if that is much
  // smaller, which for so narrow a model depends on how the device pads it.
  const ExecutorOptions fp8_cache{.dtype = DType::kFloat32, .kv_cache_dtype = DType::kFloat8E4M3};
  const ExecutorOptions exact{.dtype = DType::kFloat32};
  // Even the quick run's sequences outgrow this window.
  const ExecutorOptions short_window{.hf_overrides = R"({"sliding_window": 8})"};
  std::vector<Pairing> all{{"dense_eagle3", "drafters/dense", kEagle3, int8},
                           {"hybrid_mtp", "drafters/hybrid", kMtp},
                           {"gpt_oss_dflash", "parallel/gpt_oss", kDflash, mxfp4},
                           {"dense_dflash2", "drafters/dense", kDflash, exact, "dflash2"},
                           {"dense_dspark", "drafters/dense", kDspark, exact},
                           {"cache_scales_self", "formats/cache_scales", kSelf, fp8_cache},
                           {"gemma3_self", "models/gemma3", kSelf, short_window}};
  if (!FullRun()) return all;
  all.push_back({"gemma_assistant", "drafters/gemma", kAssistant, exact});
  for (const std::string model : {"dense", "hybrid", "gpt_oss"}) {
    for (const DraftMethod method : {kEagle, kEagle3, kDflash, kDspark, kDraftModel, kSelf}) {
      all.push_back({"random_" + model + "_" + std::string(NameOf(method)),
                     "parallel/" + model,
                     method,
                     {.dummy_weights = true}});
    }
    all.push_back({"random_" + model + "_dflash2",
                   "parallel/" + model,
                   kDflash,
                   {.dummy_weights = true},
                   "dflash2"});
  }
  all.push_back({"dense_dflash_sinks", "drafters/dense", kDflash, exact, "dflash_sinks"});
  return all;
}

std::vector<Transcript> ServeOn(Runner& runner, const SpeculativeConfig& speculation,
                                std::span<const Request> requests, int at_once) {
  const Vocabulary none(std::vector<Vocabulary::Entry>{});
  LocalExecutor executor(runner);
  Engine engine(executor, none, {.speculation = speculation});
  return Serve(engine, requests, at_once);
}

ExecutorOptions Small(ExecutorOptions options, DeviceChoice device) {
  SetLogLevel(LogLevel::kError);
  options.arithmetic = Arithmetic::kPortable;
  options.device = device;
  options.threads = 1;
  options.max_model_len = 128;
  options.max_batch_tokens = 256;
  options.max_num_seqs = 16;
  options.blocks = 256;
  options.poison_stale_slots = FullRun();
  return options;
}

class Replies : public testing::TestWithParam<Pairing> {
 protected:
  Replies() {
    const DraftMethod method = GetParam().method;
    if (method != kMtp && method != kSelf) {
      speculation_.model = folder_.parent_path() / GetParam().head;
    }
    // Few tokens are allowed, so that even random weights accept drafts.
    for (Request& request : requests_) {
      request.prompt.tokens.resize(std::min(Count(request.prompt.tokens), FullRun() ? 100 : 12));
      request.stopping = {.max_tokens = FullRun() ? 24 : 7};
    }
    requests_[0].sampling = {.allowed_token_ids = {TokenId{10}, TokenId{11}}};
    requests_[0].logprobs = 2;
  }

  ExecutorOptions Options(DeviceChoice device) const {
    ExecutorOptions options = Small(GetParam().options, device);
    options.drafter = DrafterOptions{GetParam().method};
    if (speculation_.model) options.drafter->folder = *speculation_.model;
    return options;
  }

  void ExpectTheCpusPlainReplies(Runner& gpu, int at_once) const {
    const auto cpu = LoadRunner(folder_, Small(GetParam().options, DeviceChoice::kCpu));
    const auto expected = ServeOn(*cpu, {.num_speculative_tokens = 0}, requests_, 1);
    const auto actual = ServeOn(gpu, speculation_, requests_, at_once);
    EXPECT_EQ(gpu.info().fingerprint, cpu->info().fingerprint);
    for (int i = 0; i < Count(requests_); ++i) {
      EXPECT_NE(expected[i].finish->reason, FinishReason::kError);
      EXPECT_EQ(Difference(actual[i], expected[i]), std::nullopt) << "request " << i;
    }
    EXPECT_GT(TotalUsage(actual).accepted_draft_tokens, 0);
    EXPECT_GT(TotalUsage(actual).rejected_draft_tokens, 0);
  }

  std::filesystem::path folder_ = Fixture(GetParam().model);
  SpeculativeConfig speculation_{
      .num_speculative_tokens = 3, .adaptive = false, .method = GetParam().method};
  std::vector<Request> requests_ = MixedRequests(FullRun() ? 8 : 2);
};

// Verification hides a drafter's faults, so its logits are compared too.
TEST_P(Replies, AndTheDraftersLogitsHaveTheCpusBitsOnOneRank) {
  const auto load = [&](DeviceChoice device, Digest& digest) {
    ExecutorOptions options = Options(device);
    options.observe_draft_logits = [&](std::span<const float> row) {
      digest.Add(std::as_bytes(row));
    };
    return LoadRunner(folder_, options);
  };
  Digest actual;
  Digest expected;
  ExpectTheCpusPlainReplies(*load(DeviceChoice::kCuda, actual), 1);
  ServeOn(*load(DeviceChoice::kCpu, expected), speculation_, requests_, 1);
  EXPECT_EQ(actual.value(), expected.value());
}

TEST_P(Replies, HaveTheCpusBitsInOneBatchOnTwoRanks) {
  if (std::string cause; cuda::CountGpus(cause) < 2) GTEST_SKIP() << "There is no second GPU";
  Ensemble gpus(folder_, Options(DeviceChoice::kCuda), std::array{2});
  ExpectTheCpusPlainReplies(gpus, Count(requests_));
  EXPECT_EQ(gpus.difference(), "");
}

INSTANTIATE_TEST_SUITE_P(Engine, Replies, testing::ValuesIn(Pairings()),
                         [](const auto& each) { return each.param.name; });

FULL_TEST(Engine, EveryStoredFamilyAndFormatHasTheCpusBits) {
  // Some of these know only 96 tokens.
  std::array requests{Request{.stopping = {.max_tokens = 4}, .logprobs = 2, .prompt_logprobs = 1}};
  for (int i = 0; i < 30; ++i) requests[0].prompt.tokens.push_back(TokenId{i * 7 % 96});
  int compared = 0;
  for (const char* kind : {"models", "formats"}) {
    for (const auto& entry : std::filesystem::directory_iterator(Fixture(kind))) {
      if (!exists(entry.path() / "config.json")) continue;
      const auto reply = [&](DeviceChoice device) {
        ExecutorOptions options = Small({}, device);
        options.max_model_len = 48;
        const auto executor = LoadRunner(entry.path(), options);
        return ServeOn(*executor, {.num_speculative_tokens = 0}, requests, 1).front();
      };
      EXPECT_EQ(Difference(reply(DeviceChoice::kCuda), reply(DeviceChoice::kCpu)), std::nullopt)
          << entry.path();
      ++compared;
    }
  }
  EXPECT_GE(compared, 25);
}

}  // namespace
}  // namespace lockstep::test
