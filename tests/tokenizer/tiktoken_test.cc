// Expected values come from tools/reference/tiktoken_cases.py.

#include "text/tiktoken.h"

#include <string>
#include <tuple>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "support/environment.h"
#include "support/full_test.h"
#include "text/tekken.h"
#include "text/tokenizer.h"

namespace lockstep {
namespace {

std::filesystem::path RankedFiles() { return test::Fixture("tokenizer/tiktoken"); }

// Each text must also decode to itself, after `opening`.
void ExpectRecordedIds(const Tokenizer& tokenizer, const char* name, const std::string& opening) {
  const Json expected = ReadJsonFile(RankedFiles() / "expected.json");
  const std::vector<std::string> texts = expected.at("texts");
  ASSERT_GT(texts.size(), 80);
  for (int i = 0; i < Count(texts); ++i) {
    const std::vector<TokenId> ids = tokenizer.EncodeRawPrompt(texts[i], true);
    int checksum = 0;
    for (const TokenId id : ids) checksum = (checksum * 1009 + ToIndex(id) + 1) % 99991;
    EXPECT_EQ(checksum, expected.at(name).at(i).get<int>()) << DumpJson(texts[i]);
    EXPECT_EQ(tokenizer.Decode(ids, /*skip_special_tokens=*/false), opening + texts[i]);
  }
}

TEST(Tiktoken, KimiGivesTheIdsOfTiktoken) {
  const auto tokenizer = LoadTiktokenModel(RankedFiles(), ReadTokenizerConfig(RankedFiles()));
  ExpectRecordedIds(*tokenizer, "kimi", "");
  EXPECT_EQ(tokenizer->Decode(tokenizer->Encode("[BOS]<think>a<|im_end|>", false), true),
            "<think>a");
}

// A class that stands for two fills the stack of PCRE2's compiled code.
TEST(Tiktoken, KimiTakesALongWord) {
  const auto tokenizer = LoadTiktokenModel(RankedFiles(), ReadTokenizerConfig(RankedFiles()));
  const std::string word(100'000, 'Q');
  EXPECT_EQ(tokenizer->Decode(tokenizer->Encode(word, false), false), word);
}

TEST(Tiktoken, NamesWhatIsWrongWithAFile) {
  const std::string whole = ReadTextFile(RankedFiles() / kTiktokenFile);
  const std::string bytes = whole.substr(0, whole.find(" 255\n") + 5);
  const test::TempDir folder;
  for (const auto& [content, name, cause] :
       {std::tuple{bytes, "Llama", "does not say how to split"},
        {bytes + "YWI= 300", "TikTokenTokenizer", "line 257"},
        {bytes + "a! 256", "TikTokenTokenizer", "line 257"},
        {bytes + "YQ== 256", "TikTokenTokenizer", "the token \"a\" twice"},
        {"YQ== 0", "TikTokenTokenizer", "some of the 256 bytes"}}) {
    folder.Write(kTiktokenFile, content);
    const TokenizerConfig config{.tokenizer_class = name};
    EXPECT_THAT([&] { LoadTiktokenModel(folder.path(), config); },
                testing::ThrowsMessage<ConfigError>(testing::HasSubstr(cause)));
  }
}

TEST(Tekken, GivesTheIdsOfMistralCommon) {
  TokenizerConfig config;
  const auto tokenizer = LoadTekken(RankedFiles() / kTekkenFile, config);
  ExpectRecordedIds(*tokenizer, "tekken", "<s>");
  EXPECT_EQ(config.tekken_version, 13);
  EXPECT_EQ(config.special_tokens.at("eos_token"), "</s>");
  EXPECT_EQ(tokenizer->vocabulary().size(), 400);
  // The server's own text may spell control tokens.
  EXPECT_THAT(tokenizer->Encode("[THINK]<SPECIAL_7>", false),
              testing::ElementsAre(TokenId{4}, TokenId{7}));
}

FULL_TEST(Tekken, ARealFileGivesTheIdsOfMistralCommon) {
  const auto file = test::ExternalData("tokenizers/tekken_240718.json");
  if (!file) GTEST_SKIP() << "LOCKSTEP_TEST_DATA has no tokenizers";
  TokenizerConfig config;
  const auto tokenizer = LoadTekken(*file, config);
  ExpectRecordedIds(*tokenizer, "real_tekken", "<s>");
  EXPECT_EQ(tokenizer->Find("[TOOL_CALLS]"), TokenId{9});
}

TEST(Tekken, NamesWhatIsWrongWithAFile) {
  const test::TempDir folder;
  for (const auto& [place, value, cause] :
       {std::tuple{"/config/version", Json("v99"), "config.version"},
        {"/config/default_vocab_size", 9000, "default_vocab_size"},
        {"/config/default_num_special_tokens", 2, "default_num_special_tokens"},
        {"/special_tokens", nullptr, "special_tokens"},
        {"/special_tokens/2/token_str", "<end>", "lacks </s>"},
        {"/special_tokens/3/token_str", "<s>", "twice"},
        {"/vocab/7/rank", 8, "rank"},
        {"/vocab/7/token_bytes", "?", "must be Base64"}}) {
    Json file = ReadJsonFile(RankedFiles() / kTekkenFile);
    file[Json::json_pointer(place)] = value;
    TokenizerConfig config;
    EXPECT_THAT([&] { LoadTekken(folder.Write(kTekkenFile, DumpJson(file)), config); },
                testing::ThrowsMessage<ConfigError>(testing::HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace lockstep
