// Expected values come from tools/reference/tokenizer_steps.py.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/json.h"
#include "support/environment.h"
#include "text/tokenizer.h"

namespace lockstep {
namespace {

Json StyleWithParts(const std::string& style, const Json& parts) {
  Json file = ReadJsonFile(test::Fixture("tokenizer/" + style + ".json"));
  file.update(parts);
  return file;
}

const Json& StepCases() {
  static const Json expected = ReadJsonFile(test::Fixture("tokenizer/steps.json"));
  return expected;
}

// The parts of the first case that has a model of this type.
Json PartsWithModel(const std::string& type) {
  const Json& cases = StepCases().at("cases");
  const auto has_type = [&](const Json& one) {
    return one.value(Json::json_pointer("/parts/model/type"), "") == type;
  };
  return std::find_if(cases.begin(), cases.end(), has_type)->at("parts");
}

TEST(TokenizerSteps, AgreeWithTheTokenizersLibrary) {
  const std::vector<std::string> texts = StepCases().at("texts");
  ASSERT_GT(StepCases().at("cases").size(), 40);
  for (const Json& one : StepCases().at("cases")) {
    SCOPED_TRACE(DumpJson(one.at("parts")).substr(0, 200));
    const Tokenizer tokenizer(StyleWithParts(one.at("style"), one.at("parts")), "test", {});
    for (int i = 0; i < Count(texts); ++i) {
      const std::vector<TokenId> ids = tokenizer.Encode(texts[i], /*add_special_tokens=*/false);
      int checksum = 0;
      for (const TokenId id : ids) checksum = (checksum * 1009 + ToIndex(id) + 1) % 99991;
      EXPECT_EQ(checksum, one.at("checksums").at(i).get<int>()) << DumpJson(texts[i]);
      if (!one.contains("decoded")) continue;
      EXPECT_EQ(DumpJson(tokenizer.Decode(ids, false)), DumpJson(one.at("decoded").at(i)));
    }
  }
}

// These models have the special tokens among their pieces, so they can make one from any text.
TEST(TokenizerSteps, LetNoQuotationBecomeASpecialToken) {
  for (const char* model : {"Unigram", "WordPiece", "WordLevel"}) {
    for (const auto& [normalizer, text] : {std::pair{"NFC", "</s>"},
                                           {"Lowercase", "</S>"},
                                           {"NFKC", "＜/s＞"},
                                           {"StripAccents", "</s\u0301>"}}) {
      for (const bool normalized : {false, true}) {
        SCOPED_TRACE(testing::Message() << model << ' ' << normalizer << ' ' << normalized);
        Json file = StyleWithParts("mistral", PartsWithModel(model));
        file["normalizer"] = {{"type", normalizer}};
        file["pre_tokenizer"] = {{"type", "WhitespaceSplit"}};
        for (Json& token : file["added_tokens"]) token["normalized"] = normalized;
        const Tokenizer tokenizer(std::move(file), "test", {});
        PromptText prompt;
        prompt.Append("ﬁ É </s> ").Append(text, Author::kUser).Append(" </s>");
        const TokenId end = tokenizer.Find("</s>").value();
        EXPECT_EQ(std::ranges::count(tokenizer.Encode(prompt.text, false), end), 3);
        EXPECT_EQ(std::ranges::count(tokenizer.Encode(prompt, false), end), 2);
      }
    }
  }
}

TEST(TokenizerSteps, LetNoQuotationBecomeASpecialTokenByNfcOrAMarkedSpace) {
  const Tokenizer tokenizer(ParseJson(R"({
    "added_tokens": [{"id": 1, "content": "[K]", "special": true, "normalized": false},
                     {"id": 2, "content": "<a▁b>", "special": true, "normalized": false}],
    "normalizer": {"type": "NFC"}, "decoder": {"type": "Metaspace", "replacement": "▁"},
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never",
                      "split": false},
    "model": {"type": "Unigram", "unk_id": 0, "vocab": [["?", 0], ["[K]", 0], ["<a▁b>", 0]]}})"),
                            "test", {});
  for (const auto& [text, special] : {std::pair{"[\u212A]", 1}, {"<a b>", 2}}) {
    PromptText prompt;
    prompt.Append(text, Author::kUser);
    EXPECT_THAT(tokenizer.Encode(prompt.text, false), testing::ElementsAre(TokenId{special}));
    EXPECT_THAT(tokenizer.Encode(prompt, false), testing::ElementsAre(TokenId{0}));
  }
}

TEST(TokenizerSteps, MayNotMultiplyTheLengthOfAText) {
  const Json doubles = {{"type", "Replace"}, {"pattern", {{"Regex", "x*"}}}, {"content", "a"}};
  Json file = StyleWithParts("gpt2", {{"normalizer", {{"type", "NFKD"}}}});
  EXPECT_THAT(Tokenizer(file, "test", {}).Encode("\uFDFA", false), testing::SizeIs(testing::Gt(1)));
  file["normalizer"] = {{"type", "Sequence"}, {"normalizers", Json(8, doubles)}};
  EXPECT_THAT([&] { Tokenizer(file, "test", {}).Encode("text", false); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("32 times as long")));
}

// A pattern that scanned the rest of the run from each of its spaces would not finish.
TEST(TokenizerSteps, TakeAMegabyteOfSpaces) {
  const std::string text = "x" + std::string(1 << 20, ' ') + "x";
  for (const char* parts :
       {R"({"normalizer": {"type": "Strip"}, "pre_tokenizer": null})",
        R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "\\s+$"}}})"}) {
    Json file = StyleWithParts("gpt2", ParseJson(parts));
    if (!file["pre_tokenizer"].is_null()) file["pre_tokenizer"]["behavior"] = "Isolated";
    // Without its step for bytes, this vocabulary drops the spaces.
    EXPECT_THAT(Tokenizer(std::move(file), "test", {}).Encode(text, false), testing::SizeIs(2));
  }
}

TEST(TokenizerSteps, AUnigramModelWithoutAnUnknownTokenNamesTheText) {
  Json parts = PartsWithModel("Unigram");
  parts["model"]["unk_id"] = nullptr;
  const Tokenizer tokenizer(StyleWithParts("mistral", parts), "test", {});
  EXPECT_THAT([&] { tokenizer.Encode("the 語", false); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("no token for \"語\"")));
}

TEST(TokenizerSteps, AModelOfAnOldFileNeedsNoType) {
  for (const char* model : {"Unigram", "WordPiece"}) {
    Json file = StyleWithParts("mistral", PartsWithModel(model));
    const std::vector<TokenId> ids = Tokenizer(file, "test", {}).Encode("the quick fox", false);
    file["model"].erase("type");
    EXPECT_EQ(Tokenizer(file, "test", {}).Encode("the quick fox", false), ids);
  }
}

TEST(TokenizerSteps, AClassForBpeLeavesAnotherModelAsItIs) {
  const Json file = StyleWithParts("mistral", PartsWithModel("Unigram"));
  const std::string text = "the quick</s> brown 語";
  EXPECT_EQ(Tokenizer(file, "test", {.chosen_class = TokenizerClass::kLlama}).Encode(text, false),
            Tokenizer(file, "test", {}).Encode(text, false));
}

}  // namespace
}  // namespace lockstep
