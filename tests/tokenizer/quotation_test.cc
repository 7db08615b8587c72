#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/json.h"
#include "support/environment.h"
#include "text/prompt_text.h"
#include "text/tokenizer.h"

namespace lockstep {
namespace {

using enum Author;

Json StyleFile(const std::string& style) {
  return ReadJsonFile(test::Fixture("tokenizer/" + style + ".json"));
}

Tokenizer Built(const Json& file) {
  return Tokenizer(test::TempDir().Write("tokenizer.json", DumpJson(file)));
}

// Adds a special token, whose id is the same whatever its spelling.
Tokenizer WithToken(const std::string& style, const std::string& content, bool normalized) {
  Json file = StyleFile(style);
  const unsigned id = file["added_tokens"].back()["id"].get<unsigned>() + 1;
  file["added_tokens"].push_back(
      {{"id", id}, {"content", content}, {"special", true}, {"normalized", normalized}});
  return Built(file);
}

// The reference is a tokenizer that spells the token otherwise, and so cannot find it in a quote.
TEST(Quotation, AQuotedTokenIsTokenisedAsTheTextAroundIt) {
  const std::vector<std::string> pieces{"<|a|>",  "<|", "a|>", "the", " ",      "\n",    "e\u0301",
                                        "\u0323", "é",  "語",  "12",  "\u1112", "\u1161"};
  std::mt19937 dice(1);
  for (const char* style : {"gpt2", "llama3", "qwen3", "llama2", "mistral"}) {
    for (const bool normalized : {false, true}) {
      const Tokenizer tokenizer = WithToken(style, "<|a|>", normalized);
      const Tokenizer reference = WithToken(style, "<|b|>", normalized);
      int quoted = 0;
      for (int round = 0; round < 100; ++round) {
        PromptText prompt;
        std::string respelt;
        for (int turn = 0; turn < 4; ++turn) {
          std::string said;
          for (auto count = dice() % 8; count > 0; --count) said += pieces[dice() % pieces.size()];
          quoted += said.find("<|a|>") != std::string::npos ? 1 : 0;
          prompt.Append(said, kUser).Append(" <|a|>");
          respelt += said + " <|b|>";
        }
        ASSERT_EQ(tokenizer.Encode(prompt, true), reference.Encode(respelt, true))
            << style << ", normalized " << normalized << ": " << prompt.text;
      }
      EXPECT_GT(quoted, 50);
    }
  }
}

TEST(Quotation, AnAuthorsTrustDecidesWhichTokensAreFound) {
  const Tokenizer tokenizer = Built(StyleFile("qwen3"));
  const auto finds = [&](const char* spelling, Author author) {
    PromptText prompt = PromptText::By(author, spelling);
    prompt.markers = {*tokenizer.Find("<think>")};
    return tokenizer.Encode(prompt, false) == std::vector{*tokenizer.Find(spelling)};
  };
  EXPECT_TRUE(finds("<s>", kOperator));
  EXPECT_FALSE(finds("<s>", kModel));
  EXPECT_FALSE(finds("<s>", kUser));
  EXPECT_TRUE(finds("<think>", kModel));
  EXPECT_FALSE(finds("<think>", kUser));
  EXPECT_TRUE(finds("solo", kUser));
}

TEST(Quotation, OneQuotedByteKeepsATokenFromBeingFound) {
  const Tokenizer tokenizer = Built(StyleFile("gpt2"));
  const std::string text = "a</s>b";
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto ids = tokenizer.Encode({.text = text, .quotations = {{at, at + 1, kUser}}}, false);
    EXPECT_EQ(std::ranges::count(ids, *tokenizer.Find("</s>")), at == 0 || at == 5 ? 1 : 0);
    EXPECT_EQ(tokenizer.Decode(ids, false), text);
  }
}

TEST(Quotation, NoMergeRebuildsAQuotedToken) {
  for (const bool whole_words : {false, true}) {
    Json file = ParseJson(R"({"added_tokens": [{"id": 4, "content": "<s>", "special": true}],
      "decoder": {"type": "ByteLevel"},
      "model": {"vocab": {"<": 0, "s": 1, ">": 2, "<s": 3, "<s>": 4}, "merges": ["< s", "<s >"]}})");
    file["model"]["ignore_merges"] = whole_words;
    EXPECT_EQ(Built(file).Encode(PromptText::By(kUser, "<s>"), false),
              (std::vector{TokenId{3}, TokenId{2}}));
  }
}

TEST(Quotation, NoTokenSpansACut) {
  const Tokenizer tokenizer = Built(StyleFile("gpt2"));
  std::vector<TokenId> apart = tokenizer.Encode("a", false);
  std::ranges::copy(tokenizer.Encode("aaa", false), std::back_inserter(apart));
  EXPECT_NE(tokenizer.Encode("aaaa", false), apart);
  EXPECT_EQ(tokenizer.Encode({.text = "aaaa", .cuts = {1}}, false), apart);
}

}  // namespace
}  // namespace lockstep
