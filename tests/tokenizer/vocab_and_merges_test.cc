// Expected values come from tools/reference/auto_tokenizers.py.

#include "text/vocab_and_merges.h"

#include <string>
#include <string_view>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/json.h"
#include "support/environment.h"
#include "text/tokenizer.h"

namespace lockstep {
namespace {

// The model of the style gpt2, as a slow tokenizer saves it.
class VocabAndMerges : public testing::Test {
 protected:
  static void Save(const test::TempDir& folder, const Json& files, std::string_view end = "\n") {
    static const Json model = ReadJsonFile(test::Fixture("tokenizer/gpt2.json")).at("model");
    std::string merges = std::string("#version: 0.2").append(end);
    for (const Json& merge : model.at("merges"))
      merges.append(merge.get<std::string>()).append(end);
    folder.Write(kMergesFile, merges);
    folder.Write(kVocabFile, DumpJson(model.at("vocab")));
    for (const auto& [name, content] : files.items()) folder.Write(name, DumpJson(content));
  }

  static auto Load(const test::TempDir& folder) {
    return LoadVocabAndMerges(folder.path(), ReadTokenizerConfig(folder.path()));
  }

  const Json expected = ReadJsonFile(test::Fixture("tokenizer/vocab_and_merges.json"));
  const std::string text = expected.at("text");
};

TEST_F(VocabAndMerges, GiveTheIdsOfAutoTokenizer) {
  ASSERT_GE(expected.at("cases").size(), 20);
  for (const Json& one : expected.at("cases")) {
    SCOPED_TRACE(DumpJson(one.at("files")));
    const test::TempDir folder;
    Save(folder, one.at("files"));
    const auto tokenizer = Load(folder);
    const std::vector<TokenId> ids = tokenizer->Encode(text, /*add_special_tokens=*/true);
    EXPECT_EQ(Json(ids), one.at("ids"));
    EXPECT_EQ(Json(tokenizer->Decode(ids, /*skip_special_tokens=*/true)), one.at("skipped"));
  }
}

TEST_F(VocabAndMerges, MayEndTheirLinesInAnyWay) {
  const Json& one = expected.at("cases").at(0);
  for (const char* end : {"\r\n", "\r", " \n\n"}) {
    const test::TempDir folder;
    Save(folder, one.at("files"), end);
    EXPECT_EQ(Json(Load(folder)->Encode(text, true)), one.at("ids"));
  }
}

TEST_F(VocabAndMerges, NameWhatIsWrongAndGiveWayToTokenizerJson) {
  const test::TempDir folder;
  const auto expect_refusal = [&](const char* cause) {
    EXPECT_THAT([&] { Load(folder); },
                testing::ThrowsMessage<ConfigError>(testing::HasSubstr(cause)));
  };
  Save(folder, Json::object());
  expect_refusal("Set \"tokenizer_class\"");
  folder.Write("config.json", R"({"model_type": "qwen3"})");
  folder.Write(kMergesFile, "#version: 0.2\n\na\tb\n");
  expect_refusal("merges.txt, line 3");
  folder.Write(kMergesFile, "");
  expect_refusal("merges.txt is empty");
  folder.Write(kMergesFile, "~ ~");
  expect_refusal("vocabulary lacks");
  std::filesystem::remove(folder.path() / kMergesFile);
  expect_refusal("merges.txt: No such file");

  EXPECT_TRUE(UsesVocabAndMerges(folder.path()));
  folder.Write("tokenizer.json", "{}");
  EXPECT_FALSE(UsesVocabAndMerges(folder.path()));
}

}  // namespace
}  // namespace lockstep
