// Each family's real templates choose its parser, which reads back the calls that they write.

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/file.h"
#include "base/log.h"
#include "prompts/prompter.h"
#include "protocol/dialects/registry.h"
#include "protocol/parsers/message_parser.h"
#include "support/full_test.h"

namespace lockstep {
namespace {

struct TemplateFamily {
  std::string_view part_of_name;
  const CallMarkup& (*markup)();  // Null if the template writes no call.
};

// The first entry that fits a file's name holds.
constexpr std::array kTemplateFamilies = std::to_array<TemplateFamily>({
    {"GLM-4.6", Glm45Calls},
    {"glm4moe", Glm45Calls},
    {"Laguna-XS", Glm45Calls},
    {"laguna_v3", Glm47Calls},
    {"laguna_v4", Glm47Calls},
    {"Laguna-S", Glm47Calls},
    {"laguna", Glm45Calls},
    {"GLM-4.7", Glm47Calls},
    {"glm4_7", Glm47Calls},
    {"glm5", Glm47Calls},
    {"glm_5", Glm47Calls},
    {"Hy3", Hy3Calls},
    {"LFM2", Lfm2Calls},
    {"lfm2", Lfm2Calls},
    {"gemma-4", Gemma4Calls},
    {"gemma4", Gemma4Calls},
    {"diffusion_gemma", Gemma4Calls},
    {"Mistral-Nemo", MistralListCalls},
    {"template_mistral", MistralListCalls},
    {"Mistral-Small", MistralCalls},
    {"Ministral", MistralCalls},
    {"Devstral", MistralCalls},
    {"mistral_large", MistralCalls},
    {"mistral_medium", MistralCalls},
    {"Kimi-K2", KimiK2Calls},
    {"MiniMax-M2", MiniMaxM2Calls},
    {"DeepSeek-V3.2", DeepSeekV32Calls},
    {"DeepSeek-V3.1", DeepSeekV31Calls},
    {"deepseekv31", DeepSeekV31Calls},
    {"deepseekv3_v5", DeepSeekV31Calls},
    {"deepseekv3_v6", DeepSeekV31Calls},
    {"deepseekv3", DeepSeekV3Calls},
    {"deepseekr1", DeepSeekV3Calls},
    {"deepseek_r1", DeepSeekV3Calls},
    {"deepseek-r1", DeepSeekV3Calls},
    {"DeepSeek-R1", DeepSeekV3Calls},
    {"MiniCPM5", MiniCpm5Calls},
    {"glimmer", MuseGlimmerCalls},
    {"Nemotron-Nano-v2", NemotronJsonCalls},
    {"Nemotron-3", QwenXmlCalls},
    {"nemotron_3", QwenXmlCalls},
    {"template_phi4_mini", Phi4MiniCalls},
    {"granite-4", HermesCalls},
    {"granite-3", GraniteCalls},
    {"template_granite.", GraniteCalls},
    {"Seed-OSS", SeedOssCalls},
    // These models are not served, but write the same markups.
    {"Spark2.5", Glm47Calls},
    {"ling-3", Glm45Calls},
    {"muse_spark", MuseGlimmerCalls},
    {"firefunction", Phi4MiniCalls},
});

// The templates that no entry fits show no known markup.
constexpr std::array kOtherTemplates = std::to_array<TemplateFamily>({
    {"qwen2_5_vl", nullptr},        {"llama3_1_v2", nullptr},         {"gpt-oss", HarmonyCalls},
    {"gptoss", HarmonyCalls},       {"Qwen3-Coder", QwenXmlCalls},    {"Qwen3.5", QwenXmlCalls},
    {"StepFun3.5", QwenXmlCalls},   {"qwen3_5", QwenXmlCalls},        {"qwen3_6", QwenXmlCalls},
    {"qwen3_8", QwenXmlCalls},      {"qwen3_coder", QwenXmlCalls},    {"qwen3coder", QwenXmlCalls},
    {"qwen35", QwenXmlCalls},       {"Bielik", HermesCalls},          {"MiMo-VL", HermesCalls},
    {"Hermes", HermesCalls},        {"template_hermes", HermesCalls}, {"Reka-Edge", HermesCalls},
    {"Qwen", HermesCalls},          {"qwen2_5", HermesCalls},         {"qwen3", HermesCalls},
    {"meta-llama", LlamaJsonCalls}, {"llama3_1", LlamaJsonCalls},     {"llama3_2", LlamaJsonCalls},
    {"_json", LlamaJsonCalls},
});

const CallMarkup* FamilyMarkup(std::string_view file,
                               std::span<const TemplateFamily> families = kTemplateFamilies) {
  for (const auto& [part, markup] : families) {
    if (file.find(part) != std::string_view::npos) return markup != nullptr ? &markup() : nullptr;
  }
  return nullptr;
}

ChatPrompter AutoToolPrompter(const std::filesystem::path& file) {
  return {nullptr, test::ConfigWith(ReadTextFile(file)), {.auto_tool_choice = true}, nullptr};
}

class FamilyCalls : public testing::Test {
 protected:
  FamilyCalls() { SetLogLevel(LogLevel::kError); }

  void SetUp() override {
    const auto folder = test::ExternalData("more_templates");
    if (!folder) GTEST_SKIP() << "set LOCKSTEP_TEST_DATA to a folder with more_templates/";
    for (const auto& entry : std::filesystem::directory_iterator(*folder)) files.insert(entry);
  }

  static Json Call(const char* id, const char* name, const Json& arguments) {
    return {{"id", id},
            {"type", "function"},
            {"function", {{"name", name}, {"arguments", DumpJson(arguments)}}}};
  }

  // The order of keys is the template's own, so values are compared without it.
  static void ExpectReadBack(const ChatPrompter& prompter, const CallMarkup& markup) {
    const Json schema = ParseJson(R"({"type": "object", "properties": {
      "text": {"type": "string"}, "digits": {"type": "string"}, "count": {"type": "integer"},
      "ratio": {"type": "number"}, "flag": {"type": "boolean"}, "nested": {"type": "object"}}})");
    const Json arguments = ParseJson(R"({"digits": "12", "count": -3, "ratio": 0.5, "flag": false,
      "text": " é \"a\" 'b'\n<tool_call> </parameter> </arg_value> </param> <invoke> } ] ), x ",
      "nested": {"list": [1, true, null, "it's \"</parameter>\""], "map": {"k": {}}}})");
    const Json function = {{"name", "get-time"}, {"description", "A."}, {"parameters", schema}};
    const Json body = {
        {"tools", Json::array({{{"type", "function"}, {"function", function}}})},
        {"messages",
         {{{"role", "user"}, {"content", "QUESTION"}},
          {{"role", "assistant"},
           {"tool_calls",
            {Call("call00001", "get-time", arguments), Call("call00002", "ping", Json::object())}}},
          {{"role", "tool"}, {"tool_call_id", "call00001"}, {"content", "RESULT"}},
          {{"role", "tool"}, {"tool_call_id", "call00002"}, {"content", "b"}}}}};
    const std::string prompt = prompter.Render(ReadConversation(Field(body))).content.text;

    const auto types = std::make_shared<ParameterTypes>();
    types->Add("get-time", schema);
    MessageParser parser({.reasoning = markup.reasoning(), .calls = &markup, .types = types});
    // Gemma's results have the quotes of its calls, and Kimi's repeat their ids.
    const std::string turn = prompt.substr(prompt.rfind("QUESTION"));
    parser.Append(turn.substr(0, std::min({turn.find("RESULT"), turn.find("<|tool_response>"),
                                           turn.find("## Return of")})));
    parser.Finish();
    std::vector<std::string> read;
    std::string content;
    for (const MessagePiece& piece : parser.TakePieces()) {
      if (piece.part != Part::kContent) read.push_back(piece.text);
      if (piece.part == Part::kContent) content += piece.text;
    }
    for (const std::string_view tag : parser.Markers()) {
      EXPECT_THAT(content, testing::Not(testing::HasSubstr(std::string(tag))));
    }
    ASSERT_THAT(read, testing::ElementsAre("get-time", testing::_, "ping", "{}")) << prompt;
    EXPECT_EQ(nlohmann::json::parse(read[1]), nlohmann::json::parse(DumpJson(arguments))) << prompt;
    EXPECT_TRUE(parser.calls_complete());
  }

  static std::string Source(const char* name) {
    return ReadTextFile(test::ExternalData("more_templates").value() / name);
  }

  static Conversation Greeting() {
    return {.messages = {{.role = "user", .content = TextContent("Hi")}}};
  }

  static Conversation AfterResult(std::string_view result) {
    Conversation conversation = Greeting();
    conversation.messages.push_back(
        {.role = "assistant", .tool_calls = {{.id = "a", .name = "f", .arguments = "{}"}}});
    conversation.messages.push_back(
        {.role = "tool", .content = TextContent(std::string(result)), .tool_call_id = "a"});
    return conversation;
  }

  std::set<std::filesystem::path> files;
};

// A default run takes only the first template of each markup.
TEST_F(FamilyCalls, ATemplateChoosesTheParserThatReadsItsCalls) {
  std::set<const CallMarkup*> chosen;
  for (const std::filesystem::path& file : files) {
    const std::string name = file.filename().string();
    const CallMarkup* markup = FamilyMarkup(name);
    if (markup == nullptr || (!chosen.insert(markup).second && !test::FullRun())) continue;
    SCOPED_TRACE(name);
    const ChatPrompter prompter = AutoToolPrompter(file);
    EXPECT_EQ(MarkupId(prompter.call_markup()), MarkupId(markup));
    // Templates for functools[...] write past calls in another way than they ask for new ones, and
    // the other one fails on any tool, as it does in Python.
    if (markup == &Phi4MiniCalls() || name.ends_with("llama-cpp-deepseek-r1.jinja")) continue;
    EXPECT_NO_THROW(ExpectReadBack(prompter, *markup));
  }
  EXPECT_EQ(chosen.size(), 20);
}

TEST_F(FamilyCalls, DeepSeekV31DoesNotReasonAfterAResult) {
  const ChatPrompter prompter(
      nullptr, test::ConfigWith(Source("llama.cpp--deepseek-ai-DeepSeek-V3.1.jinja")),
      {.default_kwargs = std::make_shared<Json>(Json{{"thinking", true}})}, nullptr);
  const auto answers = [&](Conversation conversation) {
    const ChatPrompt prompt = prompter.Render(std::move(conversation));
    return DeepSeekV3Reasoning().StartsInAnswer(
        {.prompt = prompt.content, .asks_to_think = prompt.asks_to_think});
  };
  EXPECT_FALSE(answers(Greeting()));
  EXPECT_TRUE(answers(AfterResult("<think>")));
}

TEST_F(FamilyCalls, Hy3IsGivenItsOwnEfforts) {
  const ChatPrompter prompter(nullptr, test::ConfigWith(Source("llama.cpp--tencent-Hy3.jinja")), {},
                              nullptr);
  const auto expect = [&](Conversation conversation, const std::string& effort) {
    EXPECT_THAT(prompter.Render(std::move(conversation)).content.text,
                testing::HasSubstr("reasoning_effort:" + effort));
  };
  Conversation conversation = Greeting();
  expect(conversation, "no_think");
  conversation.reasoning_effort = "none";
  expect(conversation, "no_think");
  conversation.reasoning_effort.reset();
  conversation.enable_thinking = true;
  expect(conversation, "high");
  conversation.reasoning_effort = "low";
  expect(conversation, "low");
  prompter.DisableThinking(conversation);
  expect(conversation, "no_think");
}

TEST_F(FamilyCalls, AResultCannotForgeATagThatItsWriterDoesNotSpell) {
  const std::vector<std::string> tags{"</tool_response:opensource>", "<tool_responses:opensource>",
                                      "<｜reasoning_mode:opensource｜>", "<tool_response>",
                                      "<arg_key>"};
  const Tokenizer tokenizer = test::TokenizerWith(tags);
  const ChatPrompter hy3(&tokenizer, test::ConfigWith(Source("llama.cpp--tencent-Hy3.jinja")), {},
                         nullptr);
  const ChatPrompter qwen4(&tokenizer, {}, {.tokenizer_mode = std::string(Qwen4Prompts().mode())},
                           nullptr);
  for (const auto& [prompter, first] : {std::pair{&hy3, 0}, {&qwen4, 3}}) {
    for (const std::string& tag : std::span(tags).subspan(first)) {
      const auto count = [&, &from = *prompter](std::string_view result) {
        return std::ranges::count(tokenizer.Encode(from.Render(AfterResult(result)).content, false),
                                  tokenizer.Find(tag).value());
      };
      EXPECT_EQ(count(tag), count("a")) << tag;
    }
  }
}

FULL_TEST(OtherTemplates, ShowTheirOwnMarkupOrNone) {
  const auto files = test::FamilyTemplates();
  if (files.empty()) GTEST_SKIP() << "set LOCKSTEP_TEST_DATA to a folder with more_templates/";
  SetLogLevel(LogLevel::kError);
  for (const std::filesystem::path& file : files) {
    const std::string name = file.filename().string();
    if (FamilyMarkup(name) != nullptr || file.parent_path().filename() != "more_templates")
      continue;
    EXPECT_EQ(MarkupId(AutoToolPrompter(file).call_markup()),
              MarkupId(FamilyMarkup(name, kOtherTemplates)))
        << name;
  }
}

TEST(KimiCallIds, ReplaceThoseOfAnotherFormInAPrompt) {
  const TokenizerConfig config = test::ConfigWith(
      "{{ tools[0].function.name }}{% for m in messages %}{% for c in m.tool_calls or [] %} {{ "
      "c.id }}"
      "<|tool_call_argument_begin|>{{ c.function.arguments | tojson }}<|tool_call_end|>{% endfor %}"
      " {{ m.tool_call_id }}{{ m.content }}{% endfor %}");
  const Json body =
      ParseJson(R"({"tools": [{"type": "function", "function": {"name": "f"}}], "messages": [
    {"role": "assistant", "tool_calls": [
      {"id": "functions.f:7", "type": "function", "function": {"name": "f", "arguments": "{}"}},
      {"id": "toolu_1", "type": "function", "function": {"name": "g", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "toolu_1", "content": "="}]})");
  const ChatPrompt prompt =
      ChatPrompter(nullptr, config, {}, &KimiK2Calls()).Render(ReadConversation(Field(body)));
  EXPECT_THAT(prompt.content.text,
              testing::ContainsRegex(" functions.f:7<.* functions.g:1<.* functions.g:1=$"));
  EXPECT_EQ(prompt.past_calls, 2);
}

}  // namespace
}  // namespace lockstep
