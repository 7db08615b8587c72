// Expected values come from tools/reference/tokenizers_cases.py.

#include "text/tokenizer.h"

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/json.h"
#include "support/environment.h"
#include "text/detokenizer.h"
#include "text/tokenizer_config.h"
#include "text/utf8.h"

namespace lockstep {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Ids = std::vector<TokenId>;
using Strings = std::map<std::string, std::string>;

std::filesystem::path FileOf(const std::string& name) {
  return test::Fixture("tokenizer/" + name + ".json");
}

const Json& Expected(const char* part) {
  static const Json expected = ReadJsonFile(FileOf("expected"));
  return expected.at(part);
}

// The file of `style` with the JSON `value` at the JSON pointer `place`.
std::filesystem::path Edited(const test::TempDir& folder, const std::string& style,
                             const std::string& place, const std::string& value) {
  Json file = ReadJsonFile(FileOf(style));
  file[Json::json_pointer(place)] = ParseJson(value);
  return folder.Write("tokenizer.json", DumpJson(file));
}

void ExpectAgreement(const Tokenizer& tokenizer, const std::string& style) {
  const Json& cases = Expected("styles").at(style);
  ASSERT_GT(cases.size(), 20);
  for (int i = 0; i < Count(cases); ++i) {
    const std::string text = Expected("texts").at(i);
    SCOPED_TRACE(testing::PrintToString(text));
    const Ids ids = cases[i].at("ids");
    const Ids framed = cases[i].value("framed", ids);
    EXPECT_EQ(tokenizer.Encode(text, /*add_special_tokens=*/false), ids);
    EXPECT_EQ(tokenizer.Encode(text, /*add_special_tokens=*/true), framed);
    EXPECT_EQ(tokenizer.Decode(ids, /*skip_special_tokens=*/false),
              cases[i].value("decoded", text));
    EXPECT_EQ(tokenizer.Decode(framed, /*skip_special_tokens=*/true),
              cases[i].value("skipped", text));
  }
}

class TokenizerStyle : public testing::TestWithParam<std::string> {};

TEST_P(TokenizerStyle, AgreesWithTheTokenizersLibrary) {
  ExpectAgreement(Tokenizer(FileOf(GetParam())), GetParam());
}

INSTANTIATE_TEST_SUITE_P(, TokenizerStyle,
                         testing::Values("gpt2", "prefix_space", "smollm2", "llama3", "qwen3",
                                         "qwen3_5", "gpt_oss", "llama2", "mistral", "fused_unknown",
                                         "single_unknown", "gemma", "split_after_spaces"),
                         [](const auto& style) { return style.param; });

TEST(Tokenizer, AgreesWithTheTokenizersLibraryOnARealModel) {
  const auto folder = test::RealModel();
  if (!folder) GTEST_SKIP() << "LOCKSTEP_TEST_MODEL is not set";
  ExpectAgreement(Tokenizer(*folder / "tokenizer.json"), "real");
}

TEST(Tokenizer, EncodesAMegabyteOfOneCharacter) {
  for (const Json& run : Expected("runs")) {
    SCOPED_TRACE(DumpJson(run));
    const std::string unit = run.at("unit");
    std::string text;
    for (int i = run.at("repeats"); i > 0; --i) text += unit;
    const Ids ids = Tokenizer(FileOf(run.at("style"))).Encode(text + "x", false);
    std::uint32_t checksum = 0;
    for (const TokenId id : ids) checksum = checksum * 31 + ToIndex(id);
    EXPECT_EQ(ids.size(), run.at("count").get<std::size_t>());
    EXPECT_EQ(checksum, run.at("checksum").get<std::uint32_t>());
  }
}

TEST(Tokenizer, APatternMayRepeatAGroupManyTimesButNotBacktrackForever) {
  const test::TempDir folder;
  const std::string place = "/pre_tokenizer/pretokenizers/0/pattern/Regex";
  const std::string text(50'000, 'a');
  EXPECT_EQ(Tokenizer(Edited(folder, "qwen3", place, R"("(a|bc)+")")).Encode(text, false),
            Tokenizer(FileOf("qwen3")).Encode(text, false));

  const Tokenizer exponential(Edited(folder, "qwen3", place, R"("(a|aa)+[bc]")"));
  EXPECT_THAT([&] { exponential.Encode(std::string(100, 'a'), false); },
              ThrowsMessage<Error>(HasSubstr("cannot split")));
}

TEST(Tokenizer, RefusesTextThatIsNotUtf8) {
  const Tokenizer tokenizer(FileOf("qwen3"));
  for (const char* text : {"a\xFF", "\xE4\xBD", "\xED\xA0\x80", "\xC0\x80"}) {
    EXPECT_THROW(tokenizer.Encode(text, false), Error);
  }
}

TEST(Tokenizer, FindsSpellingsAndToleratesIdsOutsideTheVocabulary) {
  const Tokenizer tokenizer(FileOf("llama3"));
  const TokenId word = tokenizer.Find("Ġunmerged").value();
  EXPECT_EQ(tokenizer.Spelling(word), "Ġunmerged");
  EXPECT_EQ(tokenizer.vocabulary().Bytes(word), " unmerged");
  EXPECT_TRUE(tokenizer.vocabulary().IsSpecial(tokenizer.Find("</s>").value()));
  EXPECT_FALSE(tokenizer.vocabulary().IsSpecial(tokenizer.Find("<think>").value()));
  EXPECT_FALSE(tokenizer.Find("no such token"));

  const Ids outside = {TokenId{-1}, TokenId{tokenizer.vocabulary().size()}};
  for (const TokenId id : outside) EXPECT_EQ(tokenizer.Spelling(id), "");
  EXPECT_EQ(tokenizer.Decode(outside, false), "");
}

TEST(Tokenizer, RefusesByNameWhatIsMalformedOrNotImplemented) {
  const std::string regex = "/pre_tokenizer/pretokenizers/0/pattern/Regex";
  const std::vector<std::vector<std::string>> edits = {
      // The style, the place, its new value, and what the message must say.
      {"gpt2", "", "[]", "must be an object"},
      {"gpt2", "/novelty", "1", "novelty"},
      {"gpt2", "/normalizer", R"({"type": "Novel"})", "Novel"},
      {"gpt2", "/normalizer", R"({"type": "Precompiled", "precompiled_charsmap": "QUFBQQ=="})",
       "compiled map"},
      {"gpt2", "/pre_tokenizer/type", R"("UnicodeScripts")", "UnicodeScripts"},
      {"gpt2", "/pre_tokenizer", "{}", "pre_tokenizer.type (missing)"},
      {"gpt2", "/post_processor", R"({"type": "BertProcessing"})", "BertProcessing"},
      {"gpt2", "/decoder", "null", "decoder"},
      {"gpt2", "/model/type", R"("Novel")", "Novel"},
      {"gpt2", "/model/dropout", "0.1", "model.dropout"},
      {"gpt2", "/model/end_of_word_suffix", R"("</w>")", "end_of_word_suffix"},
      {"gpt2", "/model/unk_token", R"("<none>")", "not in the vocabulary"},
      {"gpt2", "/model/vocab", "{}", "must not be empty"},
      {"gpt2", "/model/vocab/a", "2000000000", "model.vocab.a (2000000000)"},
      {"gpt2", "/model/vocab/a", "-1", "must be an integer from 0 to"},
      {"gpt2", "/model/vocab/a", "0", "repeats the id"},
      {"gpt2", "/model/merges/3", R"("a b c")", "model.merges[3]"},
      {"gpt2", "/model/merges/3", R"(["a"])", "two tokens"},
      {"gpt2", "/model/merges/3", R"(["~", "~"])", "vocabulary lacks"},
      {"gpt2", "/added_tokens/0/id", "2000000000", "added_tokens[0].id"},
      {"gpt2", "/added_tokens/0/content", R"("")", "must not be empty"},
      {"gpt2", "/added_tokens/0/lstrip", "1", "true or false"},
      {"llama3", "/pre_tokenizer/pretokenizers/0/behavior", R"("Novel")", "Novel"},
      {"llama3", regex, R"("(a")", "parenthesis"},
      {"llama3", regex, R"("a*")", "empty string"},
      {"llama3", regex, R"("\\h+")", R"('\h+')"},
      {"llama3", regex, R"("[^a-z&&[^b]]")", "'&&"},
      {"llama3", regex, R"("a{1,3}+")", "'}+'"},
      {"llama3", "/post_processor/processors/1/special_tokens/<s>/ids/0", "5000", "ids[0]"},
      {"llama2", "/normalizer/normalizers/1/pattern/String", R"("")", "pattern.String"},
      {"llama2", "/decoder/decoders/2", R"({"type": "CTC"})", "CTC"},
      {"llama2", "/decoder/decoders/3/stop", "1", "decoders[3].stop"},
      {"gemma", "/pre_tokenizer/pattern/String", R"("")", "pattern.String"},
      {"mistral", "/pre_tokenizer/prepend_scheme", R"("last")", "prepend_scheme"},
  };
  const test::TempDir folder;
  for (const auto& edit : edits) {
    const auto file = Edited(folder, edit[0], edit[1], edit[2]);
    EXPECT_THAT([&] { Tokenizer{file}; },
                ThrowsMessage<ConfigError>(AllOf(HasSubstr(file), HasSubstr(edit[3]))));
  }
  EXPECT_THROW(Tokenizer(folder.Write("cut.json", R"({"model": {"vocab")")), ConfigError);
  EXPECT_THROW(Tokenizer(folder.path() / "absent.json"), ConfigError);
}

// What a stream would send for `ids`, each part of which must be whole characters.
std::string Stream(const Tokenizer& tokenizer, std::span<const TokenId> ids, int& held_back) {
  Detokenizer detokenizer(tokenizer.vocabulary(), /*skip_special_tokens=*/false);
  std::string text;
  for (const TokenId id : ids) {
    std::string part;
    detokenizer.Append(id, part);
    EXPECT_TRUE(IsUtf8(part));
    held_back += part.empty();
    text += part;
  }
  detokenizer.Finish(text);
  return text;
}

TEST(Detokenizer, NeverSplitsACharacterWhereverTheIdsAreCut) {
  const std::string text = "né 語👩\u200d👧 𠮷ก";
  for (const char* style : {"gpt2", "mistral"}) {
    const Tokenizer tokenizer(FileOf(style));
    const Ids ids = tokenizer.Encode(" " + text, false);
    int held_back = 0;
    EXPECT_EQ(Stream(tokenizer, ids, held_back), " " + text);
    EXPECT_GT(held_back, 0);
    for (int first = 0; first < Count(ids); ++first) {
      for (int count = 1; first + count <= Count(ids); ++count) {
        EXPECT_TRUE(IsUtf8(Stream(tokenizer, std::span(ids).subspan(first, count), held_back)));
      }
    }
  }
}

TEST(Detokenizer, ReplacesBrokenBytesAsTheTokenizersLibraryDoes) {
  const Tokenizer tokenizer(FileOf("gpt2"));
  int held_back = 0;
  for (const Json& broken : Expected("broken")) {
    const Ids ids = broken.at("ids");
    const std::string expected = broken.at("decoded");
    EXPECT_EQ(Stream(tokenizer, ids, held_back), expected);
    EXPECT_EQ(tokenizer.Decode(ids, false), expected);
  }
  EXPECT_GT(held_back, 0);
}

TEST(TokenizerConfig, TheMapOfSpecialTokensOverridesOnlyAnOldConfig) {
  const test::TempDir folder;
  EXPECT_EQ(ReadTokenizerConfig(folder.path()).special_tokens, Strings());

  const std::string roles = R"("bos_token": {"content": "<s>"}, "eos_token": "</s>",
      "pad_token": null, "add_bos_token": true, "extra_special_tokens": {"image_token": "<i>"})";
  Strings expected = {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"image_token", "<i>"}};
  folder.Write("special_tokens_map.json", R"({"eos_token": "<end>"})");
  folder.Write("tokenizer_config.json", "{" + roles + R"(, "added_tokens_decoder": {}})");
  EXPECT_EQ(ReadTokenizerConfig(folder.path()).special_tokens, expected);

  folder.Write("tokenizer_config.json", "{" + roles + "}");
  expected["eos_token"] = "<end>";
  EXPECT_EQ(ReadTokenizerConfig(folder.path()).special_tokens, expected);
}

TEST(TokenizerConfig, TemplateFilesOverrideTheConfigWhichOverridesTheProcessor) {
  const test::TempDir folder;
  const auto templates = [&] { return ReadTokenizerConfig(folder.path()).chat_templates; };
  folder.Write("chat_template.json", R"({"chat_template": "processor"})");
  EXPECT_EQ(templates(), (Strings{{"default", "processor"}}));

  folder.Write("tokenizer_config.json", R"({"chat_template": [
      {"name": "default", "template": "plain"}, {"name": "tool_use", "template": "tools"}]})");
  EXPECT_EQ(templates(), (Strings{{"default", "plain"}, {"tool_use", "tools"}}));

  folder.Write("chat_template.jinja", "file");
  folder.Write("additional_chat_templates/rag.jinja", "documents");
  EXPECT_EQ(templates(), (Strings{{"default", "file"}, {"rag", "documents"}}));

  folder.Write("tokenizer_config.json", R"({"chat_template": 7})");
  EXPECT_THAT(templates, ThrowsMessage<ConfigError>(HasSubstr("chat_template (7)")));
}

}  // namespace
}  // namespace lockstep
