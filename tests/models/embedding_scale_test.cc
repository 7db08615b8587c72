// The scale of Gemma's embeddings, which depends on the type that the model runs in. The tiny
// checkpoint's width has an exact root, so these tests use random weights of other widths.

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "base/json.h"
#include "checkpoint/checkpoint_folder.h"
#include "engine/engine.h"
#include "executor/load/model_files.h"
#include "executor/local_executor.h"
#include "harness/transcript.h"
#include "models/harness.h"
#include "text/vocabulary.h"

namespace lockstep::test {
namespace {

TEST(EmbeddingScale, IsThatOfTransformersInEachType) {
  const Json cases = ReadJsonFile(Fixture("models/expected/embedding_scales.json"));
  const CheckpointFolder checkpoint(Fixture("models/gemma3"));
  int compared = 0;
  for (const Json& item : cases) {
    const auto scale = [&](std::optional<DType> flag, const Json& stated) {
      const Json overrides = {{"hidden_size", item.at("hidden_size")}, {"dtype", stated}};
      const ExecutorOptions options{
          .dtype = flag, .dummy_weights = true, .hf_overrides = DumpJson(overrides)};
      return ModelFiles(checkpoint, options, 1).target().architecture.blueprint.embedding_scale;
    };
    for (const DType dtype : {DType::kBFloat16, DType::kFloat16, DType::kFloat32}) {
      if (item.at("dtype").get<std::string>() != NameOf(dtype)) continue;
      SCOPED_TRACE(DumpJson(item));
      const auto expected = item.at("scale").get<float>();
      EXPECT_EQ(scale(std::nullopt, item.at("dtype")), expected);
      // --dtype wins over the config.
      EXPECT_EQ(scale(dtype, "bfloat16"), expected);
      EXPECT_EQ(scale(dtype, "float32"), expected);
      ++compared;
    }
  }
  EXPECT_EQ(compared, 15);
}

// Verification hides a drafter's faults, so this compares its logits with the target's.
TEST(EmbeddingScale, IsTheTargetsInAModelThatDraftsForItself) {
  const ModelCopy model("gemma3", R"({"hidden_size": 160})");
  std::vector<std::vector<float>> drafted;
  ExecutorOptions options{.dummy_weights = true};
  options.drafter = DrafterOptions{DraftMethod::kDraftModel, model.path()};
  options.observe_draft_logits = [&](std::span<const float> row) {
    drafted.emplace_back(row.begin(), row.end());
  };
  const auto runner = Load(model.path(), options);
  const Vocabulary none(std::vector<Vocabulary::Entry>{});
  LocalExecutor executor(*runner);
  Engine engine(
      executor, none,
      {.speculation = {
           .num_speculative_tokens = 1, .adaptive = false, .method = DraftMethod::kDraftModel}});
  std::array requests{Request{.stopping = {.max_tokens = 4}}};
  std::vector tokens{TokenId{5}, TokenId{90}, TokenId{17}};
  requests[0].prompt.tokens = tokens;
  const Transcript reply = Serve(engine, requests, 1).front();

  // The first draft is for the reply's second token.
  tokens.insert(tokens.end(), {reply.tokens.at(0), reply.tokens.at(1)});
  const Sample target = Score(*Load(model.path(), {.dummy_weights = true}), tokens).back();
  const std::vector<float>& logits = drafted.at(0);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(double{logit});
  double error = 0;
  ASSERT_EQ(target.scores.value().top.size(), logits.size());
  for (const auto& [token, logprob] : target.scores.value().top) {
    error = std::max(error, std::abs(logits.at(ToIndex(token)) - std::log(sum) - logprob));
  }
  EXPECT_LT(error, 1e-5);
}

}  // namespace
}  // namespace lockstep::test
