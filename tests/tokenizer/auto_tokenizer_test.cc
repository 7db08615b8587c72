// Expected values come from tools/reference/auto_tokenizers.py.

#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "support/environment.h"
#include "text/tokenizer.h"
#include "text/tokenizer_config.h"

namespace lockstep {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Json SavedStyle(const std::string& style) {
  Json saved = ReadJsonFile(test::Fixture("tokenizer/" + style + ".json"));
  // As in the script, the post-processor loses its ByteLevel step.
  if (Json& stage = saved["post_processor"]; !stage.is_null())
    stage = Json(stage["processors"].back());
  return saved;
}

// A folder with a style's tokenizer.json and other files, loaded as the server loads one.
class TokenizerFolder {
 public:
  TokenizerFolder(const std::string& style, const Json& files) {
    folder_.Write("tokenizer.json", DumpJson(SavedStyle(style)));
    for (const auto& [name, content] : files.items()) folder_.Write(name, DumpJson(content));
  }

  TokenizerConfig config() const { return ReadTokenizerConfig(folder_.path()); }
  Tokenizer Load() const { return Tokenizer(folder_.path() / "tokenizer.json", config()); }

 private:
  test::TempDir folder_;
};

Json OnlyConfig(const std::string& text) { return {{"tokenizer_config.json", ParseJson(text)}}; }

TEST(AutoTokenizer, TheFilesBesideATokenizerCountAsInTransformers) {
  const Json expected = ReadJsonFile(test::Fixture("tokenizer/auto.json"));
  ASSERT_GE(expected.at("cases").size(), 80);
  for (const Json& one : expected.at("cases")) {
    SCOPED_TRACE(DumpJson(one.at("style")) + DumpJson(one.at("files")));
    Json files = one.at("files");
    if (Json& config = files["tokenizer_config.json"]; config.contains("added_tokens_decoder")) {
      const Json saved = SavedStyle(one.at("style"));
      for (const Json& token : saved.at("added_tokens")) {
        config["added_tokens_decoder"].emplace(DumpJson(token.at("id")), Json(token));
      }
    }
    const TokenizerFolder folder(one.at("style"), files);
    const Tokenizer tokenizer = folder.Load();
    const std::vector<TokenId> ids = one.at("ids");
    EXPECT_EQ(Json(tokenizer.Encode(expected.at("text").get<std::string>(), true)), one.at("ids"));
    EXPECT_EQ(tokenizer.Decode(ids, /*skip_special_tokens=*/true),
              one.at("skipped").get<std::string>());
    auto roles = folder.config().special_tokens;
    for (const auto& [role, spelling] : one.at("roles").items()) {
      EXPECT_EQ(roles.contains(role) ? Json(roles[role]) : Json(), spelling) << role;
    }
  }
}

TEST(AutoTokenizer, AClassGivesAnIdTheSpellingOfItsConfig) {
  const TokenId think = *TokenizerFolder("qwen3", Json::object()).Load().Find("<think>");
  Json config = {{"tokenizer_class", "Qwen2Tokenizer"}};
  config["added_tokens_decoder"][std::to_string(ToIndex(think))] = {{"content", "<plan>"}};
  const Tokenizer tokenizer = TokenizerFolder("qwen3", {{"tokenizer_config.json", config}}).Load();
  EXPECT_EQ(tokenizer.Encode("<plan>", false), std::vector{think});
}

TEST(AutoTokenizer, Gpt2sClassKeepsTheStepsThatAModelWasTrainedWith) {
  const std::string text = "1 12 123  4\n\n5";
  const Json named = OnlyConfig(R"({"tokenizer_class": "GPT2Tokenizer"})");
  const auto ids = TokenizerFolder("smollm2", named).Load().Encode(text, false);
  EXPECT_EQ(ids, TokenizerFolder("smollm2", Json::object()).Load().Encode(text, false));
  EXPECT_NE(ids, TokenizerFolder("gpt2", named).Load().Encode(text, false));
}

TEST(AutoTokenizer, AQwenModelMayKeepATokenizerOfItsOwn) {
  const std::string text = "12345 e\u0301 unmerged";
  const auto load = [&](const char* style, const char* type, const char* name) {
    const TokenizerFolder folder(style, {{"config.json", {{"model_type", type}}},
                                         {"tokenizer_config.json", {{"tokenizer_class", name}}}});
    SetLogLevel(LogLevel::kWarning);
    testing::internal::CaptureStderr();
    const std::vector<TokenId> ids = folder.Load().Encode(text, false);
    return std::pair(ids, testing::internal::GetCapturedStderr());
  };
  const auto saved = load("llama3", "llama", "TokenizersBackend");
  EXPECT_EQ(saved.second, "");
  for (const char* type : {"qwen2", "qwen3_5", "qwen3_5_moe"}) {
    EXPECT_EQ(load("llama3", type, "TokenizersBackend"), saved);
    EXPECT_EQ(load("llama3", type, "PreTrainedTokenizerFast"), saved);
    const auto replaced = load("llama3", type, "Qwen2Tokenizer");
    EXPECT_NE(replaced.first, saved.first);
    EXPECT_THAT(replaced.second, HasSubstr("replaces a different one"));
  }
  EXPECT_EQ(load("qwen3", "qwen2", "Qwen2Tokenizer").second, "");
  EXPECT_THAT(load("qwen3", "qwen3_5", "TokenizersBackend").second, HasSubstr("replaces"));
}

TEST(AutoTokenizer, ClassesThatBuildWhatTheySaveAreServed) {
  const auto ids = [](const char* style, const Json& config) {
    return TokenizerFolder(style, {{"tokenizer_config.json", config}})
        .Load()
        .Encode("the 1", false);
  };
  for (const char* name :
       {"GPTNeoXTokenizer", "CodeGenTokenizerFast", "CohereTokenizerFast", "RobertaTokenizer"}) {
    EXPECT_EQ(ids("gpt2", {{"tokenizer_class", name}}), ids("gpt2", Json::object())) << name;
    EXPECT_EQ(ids("gpt2", {{"tokenizer_class", name}, {"add_prefix_space", true}}),
              TokenizerFolder("gpt2", Json::object()).Load().Encode(" the 1", false))
        << name;
  }
  EXPECT_EQ(ids("llama2", {{"tokenizer_class", "GemmaTokenizer"}}), ids("llama2", Json::object()));
}

TEST(AutoTokenizer, WhatWouldChangeIdsUnseenStopsTheStart) {
  for (const auto& [config, complaint] : {
           std::pair{R"({"split_special_tokens": true})", "split_special_tokens"},
           {R"({"fast_tokenizer_files": ["tokenizer.4.0.json"]})", "fast_tokenizer_files"},
           {R"({"tokenizer_class": "CLIPTokenizerFast"})", "CLIPTokenizerFast"},
           {R"({"tokenizer_class": "Own", "auto_map": {"AutoTokenizer": ["a.B"]}})", "class Own"},
           {R"({"added_tokens_decoder": {"5000": {"content": "<far>"}}})", "renumber"},
           {R"({"added_tokens_decoder": {"x": {"content": "<a>"}}})", "token id"},
           {R"({"added_tokens_decoder": {"1": {"content": ""}}})", "must not be empty"},
       }) {
    const TokenizerFolder folder("gpt2", OnlyConfig(config));
    EXPECT_THAT([&] { folder.Load(); }, ThrowsMessage<ConfigError>(HasSubstr(complaint)));
  }
  const Json harmless = OnlyConfig(R"({"split_special_tokens": false, "fix_mistral_regex": true,
                                       "clean_up_tokenization_spaces": true})");
  EXPECT_NO_THROW(TokenizerFolder("gpt2", harmless).Load());
}

TEST(Tokenizer, RefusesAWordThatWouldTakeTooMuchMemory) {
  const Tokenizer tokenizer(test::Fixture("tokenizer/gpt2.json"));
  EXPECT_THAT([&] { tokenizer.Encode(std::string(3 << 20, 'a'), false); },
              ThrowsMessage<Error>(HasSubstr("Break it up")));
}

}  // namespace
}  // namespace lockstep
