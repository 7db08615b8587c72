// --speculative-config, and the files that a head may have beside its weights.

#include <string>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/mask_embedding.h"
#include "draft/speculative_config.h"
#include "fixtures.h"

namespace lockstep::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

SpeculativeConfig Parsed(std::string_view text) {
  SetLogLevel(LogLevel::kError);
  return ParseSpeculativeConfig(ParseJson(text));
}

// All fields of vLLM 0.36's SpeculativeConfig that a launch line may set for a built-in method,
// but for "subfolder", which excludes "model".
TEST(SpeculativeKeys, AllOfVllmsAreAccepted) {
  const SpeculativeConfig config = Parsed(R"({"method": "dspark", "model": "a/b", "revision": "c",
      "num_speculative_tokens": 7, "enforce_eager": true, "draft_tensor_parallel_size": 1,
      "draft_decode_context_parallel_size": 1, "draft_enable_eplb": false, "quantization": "fp8",
      "moe_backend": "triton", "attention_backend": "FLASH_ATTN", "kv_cache_dtype": "fp8",
      "max_model_len": 99, "code_revision": "c", "index_share_for_mtp_iteration": true,
      "draft_lm_head_quantization": "fp8", "use_local_argmax_reduction": true,
      "prompt_lookup_max": 4, "prompt_lookup_min": 2, "parallel_drafting": true,
      "num_speculative_tokens_per_batch_size": [[1, 8, 3]], "suffix_decoding_max_tree_depth": 9,
      "suffix_decoding_max_cached_requests": 9, "suffix_decoding_corpus_tokens": 9,
      "suffix_decoding_max_spec_factor": 1, "suffix_decoding_min_token_prob": 0.1,
      "draft_load_config": {}, "rejection_sample_method": "block",
      "synthetic_acceptance_rates": [1], "synthetic_acceptance_length": 2,
      "enable_adaptive_verification": true, "prefill_skip_draft_verification": true,
      "prefill_context_kv_only": true, "draft_sample_method": "probabilistic",
      "draft_temperature_scale": 1, "dspark_draft_topk": 64, "xpress_topc": 8,
      "fly_window_size": 2, "fly_entropy_threshold": 0.3, "fly_entropy_top_k": 3})");
  EXPECT_EQ(config.method, DraftMethod::kDspark);
  EXPECT_EQ(config.num_speculative_tokens, 7);
  EXPECT_EQ(Parsed(R"({"model": "deepseek-ai/dspark_qwen3_8b_block7"})").method, config.method);
  EXPECT_EQ(Parsed(R"({"method": "eagle3", "subfolder": "head"})").subfolder, "head");
  EXPECT_EQ(Parsed(R"({"method": "mtp", "subfolder": "head"})").subfolder, std::nullopt);
}

TEST(SpeculativeKeys, GemmasAssistantIsAModelOfItsOwnEvenWhenCalledMtp) {
  for (const char* text : {R"({"method": "mtp", "model": "google/gemma-4-31B-it-assistant"})",
                           R"({"method": "gemma4_mtp", "model": "folder"})"}) {
    EXPECT_EQ(Parsed(text).method, DraftMethod::kAssistant);
    EXPECT_TRUE(Parsed(text).model);
  }
}

TEST(SpeculativeKeys, ThoseThatCannotWorkAreRefusedByName) {
  for (const auto& [text, cause] :
       {std::pair{R"({"speculator_options": {}})", "speculator_options"},
        {R"({"tensor_parallel_size": 1})", "tensor_parallel_size"},
        {R"({"model": "a/b", "subfolder": "c"})", "Keep one"},
        {R"({"method": "dspark"})", "\"subfolder\""},
        {R"({"method": "dfly"})", "dfly"},
        {R"({"method": "single_forward"})", "single_forward"}}) {
    EXPECT_THAT([object = text] { Parsed(object); }, ThrowsMessage<ConfigError>(HasSubstr(cause)));
  }
}

TEST(MaskEmbedding, IsCheckedAndComparedBetweenHosts) {
  const std::filesystem::path folder = DrafterFixture("dflash_sinks");
  EXPECT_THAT([&] { ReadMaskEmbedding(folder, TokenId{505}, 96); },
              ThrowsMessage<ConfigError>(HasSubstr("holds 64 numbers, but the head is 96 wide")));
  EXPECT_TRUE(OpenCheckpoint(folder)->DecisiveFiles(true).contains(folder / kMaskEmbeddingFile));

  const TempDir damaged;
  damaged.Write(kMaskEmbeddingFile, "PK");
  EXPECT_THAT([&] { ReadMaskEmbedding(damaged.path(), TokenId{505}, 64); },
              ThrowsMessage<ConfigError>(HasSubstr(kMaskEmbeddingFile)));
}

}  // namespace
}  // namespace lockstep::test
