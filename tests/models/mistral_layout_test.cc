// The tiny Mistral 3 holds one model twice: as transformers wrote it, and in Mistral's own layout
// with FP8 weights.

#include <fstream>
#include <string>
#include <utility>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/hub.h"
#include "checkpoint/mistral/mistral_checkpoint.h"
#include "models/harness.h"
#include "models/registry.h"
#include "text/tokenizer.h"

namespace lockstep::test {
namespace {

std::filesystem::path EditParams(const ModelCopy& model, const char* edits) {
  const std::filesystem::path file = model.path() / kParamsFile;
  Json params = ReadJsonFile(Fixture("models/mistral3") / kParamsFile);
  params.update(ParseJson(edits));
  std::ofstream(file) << DumpJson(params);
  return file;
}

TEST(MistralLayout, AgreesWithTransformers) {
  const ModelCopy model("mistral3");
  std::filesystem::remove(model.path() / "model.safetensors");
  for (const auto& [name, edits] :
       {std::pair{"mistral3", "{}"},
        {"mistral3_mistral", R"({"yarn": null, "llama_4_scaling": null, "sliding_window": 24})"},
        {"mistral3_ministral",
         R"({"yarn": null, "llama_4_scaling": null, "sliding_window": [null, 24]})"}}) {
    const Expected expected = ReadExpected(name);
    const auto runner = Load(EditParams(model, edits), {.dtype = DType::kFloat32});
    EXPECT_LT(LargestError(Score(*runner, expected.tokens), expected), 1e-4) << name;
  }
}

TEST(MistralLayout, NamesWhatItCannotRun) {
  const ModelCopy model("mistral3");
  for (const auto& [edits, cause] :
       {std::pair{R"({"moe": {"num_experts": 8}})", R"(params.json: "moe" is)"},
        {R"({"qk_nope_head_dim": 64})", "latent attention"},
        {R"({"dim": null})", R"("dim" is missing)"},
        {R"({"sliding_window": [8, 16]})", "must have the same one"},
        {R"({"yarn": {"gamma": 1}})", R"("yarn.gamma" is 1)"},
        {R"({"quantization": {"qformat_weight": "int4"}})", "only fp8_e4m3"},
        {R"({"n_layers": 1})", "no use for the tensor layers.1."}}) {
    EXPECT_THAT([&] { Load(EditParams(model, edits)); },
                testing::ThrowsMessage<ConfigError>(testing::HasSubstr(cause)));
  }
}

TEST(MistralLayout, IsChosenByAFlagOrByTheLackOfAConfig) {
  const ModelCopy model("mistral3");
  const auto resolve = [&](ModelLayout layout) {
    return ResolveModel(model.path(), HubFiles::kAll, {.layout = layout});
  };
  const std::filesystem::path params = model.path() / kParamsFile;
  EXPECT_EQ(resolve(ModelLayout::kAuto), model.path());
  EXPECT_EQ(resolve(ModelLayout::kMistral), params);
  std::filesystem::remove(model.path() / "config.json");
  EXPECT_EQ(resolve(ModelLayout::kAuto), params);
  EXPECT_EQ(resolve(ModelLayout::kTransformers), model.path());
  EXPECT_THAT(OpenCheckpoint(params)->DecisiveFiles(/*with_weights=*/true),
              testing::UnorderedElementsAre(params, model.path() / kConsolidatedFile));
}

TEST(MistralLayout, EachLayoutPrefersItsOwnTokenizer) {
  const ModelCopy model("mistral3");
  const auto version = [](const std::filesystem::path& path) {
    return OpenCheckpoint(path)->ReadTokenizer().config.tekken_version;
  };
  EXPECT_EQ(version(model.path() / kParamsFile), 0);
  std::filesystem::copy(Fixture("tokenizer/tiktoken/tekken.json"), model.path());
  EXPECT_EQ(version(model.path() / kParamsFile), 13);
  EXPECT_EQ(version(model.path()), 0);
  std::filesystem::remove(model.path() / "tokenizer.json");
  EXPECT_EQ(version(model.path()), 13);
}

TEST(MistralLayout, ItsTokenizerIsPreferredInMistralsOwnRepositories) {
  const ModelCopy model("mistral3");
  EXPECT_TRUE(MayHaveMistralsFiles(model.path()));
  EXPECT_FALSE(MayHaveMistralsFiles(Fixture("models/llama")));
  EXPECT_FALSE(MayHaveMistralsFiles(model.path() / "absent"));
  const std::filesystem::path params = model.path() / kParamsFile;
  EXPECT_EQ(PreferMistralsTokenizer(model.path()), model.path());
  std::filesystem::copy(Fixture("tokenizer/tiktoken/tekken.json"), model.path());
  EXPECT_EQ(PreferMistralsTokenizer(model.path()), params);
  EXPECT_EQ(PreferMistralsTokenizer(params), params);
  std::filesystem::remove(params);
  EXPECT_EQ(PreferMistralsTokenizer(model.path()), model.path());
}

}  // namespace
}  // namespace lockstep::test
