// Prompts that are written in code. The digests come from vLLM's encoder and from mistral_common,
// through tools/reference/written_prompts.py.

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <openssl/sha.h>

#include "base/log.h"
#include "prompts/prompter.h"
#include "protocol/chat/answer_format.h"
#include "protocol/dialects/registry.h"

namespace lockstep {
namespace {

class WrittenPrompts : public testing::Test {
 protected:
  WrittenPrompts() { SetLogLevel(LogLevel::kError); }

  static std::string DigestOf(std::string_view text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
    SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), hash.data());
    return fmt::format("{}:{:02x}", text.size(), fmt::join(hash.begin(), hash.begin() + 8, ""));
  }

  static PromptText Write(const ChatPrompter& prompter, const Json& body) {
    Conversation conversation = ReadConversation(Field(body));
    ExplainAnswerFormat(Field(body)["response_format"], conversation);
    return prompter.Render(std::move(conversation)).content;
  }

  void ExpectAsInVllm(const ChatPrompter& prompter, const std::string& writer,
                      const Json& fields) const {
    const Json& digests = fixture.at("prompts").at(writer);
    ASSERT_GE(digests.size(), 12);
    for (const auto& [name, digest] : digests.get_ref<const Json::object_t&>()) {
      Json body = fixture.at("requests").at(name);
      body.update(fields);
      const std::string text = Write(prompter, body).text;
      EXPECT_EQ(DigestOf(text), digest.get<std::string>()) << writer << " " << name << ":\n"
                                                           << text;
    }
  }

  const Json fixture = ReadJsonFile(test::Fixture("templates/written.json"));
};

TEST_F(WrittenPrompts, DeepSeekV32sAreVllms) {
  const ChatPrompter prompter(nullptr, {.model_type = "deepseek_v32"}, {}, nullptr);
  EXPECT_EQ(prompter.call_markup(), &DeepSeekV32Calls());
  ExpectAsInVllm(prompter, "deepseek_chat", Json::object());
  ExpectAsInVllm(prompter, "deepseek_thinking", {{"chat_template_kwargs", {{"thinking", true}}}});
}

TEST_F(WrittenPrompts, MistralsAreMistralCommons) {
  const Tokenizer tokenizer = test::TokenizerWith({"[THINK]"});
  for (const int version : {3, 7, 11, 13, 15}) {
    const ChatPrompter prompter(
        &tokenizer,
        {.tekken_version = version,
         .tekken_settings = version < 15 ? "" : DumpJson(fixture.at("settings"))},
        {}, nullptr);
    EXPECT_EQ(prompter.call_markup(), version < 11 ? &MistralListCalls() : &MistralCalls());
    ExpectAsInVllm(prompter, fmt::format("mistral_{}", version), Json::object());
  }
}

TEST_F(WrittenPrompts, MistralGetsIdsOfNineCharactersAndOnlyItsOwnEfforts) {
  const Json body =
      ParseJson(R"({"reasoning_effort": "low", "messages": [{"role": "user", "content": "a"},
    {"role": "assistant", "reasoning": "b", "tool_calls": [{"id": "toolu_0123456789", "type": "function",
      "function": {"name": "f", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "toolu_0123456789", "content": "c"}]})");
  const std::string text =
      Write(ChatPrompter(nullptr, {.tekken_version = 11}, {}, nullptr), body).text;
  const std::string id = text.substr(text.find("[CALL_ID]") + 9, 9);
  EXPECT_EQ(text, fmt::format("<s>[INST]a[/INST][TOOL_CALLS]f[CALL_ID]{0}[ARGS]{{}}</"
                              "s>[TOOL_RESULTS]{0}[TOOL_CONTENT]c[/TOOL_RESULTS]",
                              id));
  const ChatPrompter latest(
      nullptr, {.tekken_version = 15, .tekken_settings = DumpJson(fixture.at("settings"))}, {},
      nullptr);
  EXPECT_THROW(Write(latest, body), RequestError);
}

// vLLM has this encoder only in Rust, so the text follows its source and was not made by it.
TEST_F(WrittenPrompts, Qwen4sFollowVllmsEncoder) {
  const ChatPrompter prompter(nullptr, {.model_type = "qwen4_moe"}, {}, nullptr);
  Json body = ParseJson(R"({"messages": [{"role": "developer", "content": "a"},
    {"role": "user", "content": "b"}, {"role": "assistant", "reasoning": " c\n", "content": " d ", "tool_calls": [
      {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{\"k\":[1,2]}"}},
      {"id": "2", "type": "function", "function": {"name": "g", "arguments": "{"}}]},
    {"role": "tool", "tool_call_id": "2", "content": "y"}, {"role": "tool", "tool_call_id": "1", "content": "x"}]})");
  EXPECT_EQ(
      Write(prompter, body).text,
      "<|im_start|>system\nReasoning effort is set to high.<|im_end|>\n"
      "<|im_start|>system\na<|im_end|>\n<|im_start|>user\nb<|im_end|>\n"
      "<|im_start|>assistant\n<think>c</think>d"
      "<tool_call>\n<function=f>\n<parameter=k>\n[1, 2]\n</parameter>\n</function>\n</tool_call>"
      "<tool_call>\n<function=g>\n</function>\n</tool_call><|im_end|>\n"
      "<|im_start|>tool\nx\n<|im_end|>\n<|im_start|>tool\ny\n<|im_end|>\n"
      "<|im_start|>assistant\n<think>");
  body["messages"].push_back({{"role", "user"}, {"content", "\ne"}});
  body["chat_template_kwargs"] = {{"thinking", false}, {"preserve_thinking", false}};
  const PromptText prompt = Write(prompter, body);
  EXPECT_THAT(prompt.text, testing::AllOf(testing::HasSubstr("set to off."),
                                          testing::HasSubstr("<think></think>d"),
                                          testing::EndsWith("<think></think>")));
  EXPECT_THAT(prompt.cuts, testing::Contains(prompt.text.find("\ne<|im_end|>")));
  body.erase("chat_template_kwargs");
  body["reasoning_effort"] = "medium";
  EXPECT_THROW(Write(prompter, body), RequestError);
}

TEST_F(WrittenPrompts, TheModeChoosesTheWriter) {
  TokenizerConfig config = test::ConfigWith("templated");
  const auto first_word = [&](const char* mode) {
    return Write(ChatPrompter(nullptr, config, {.tokenizer_mode = mode}, nullptr),
                 fixture.at("requests").at("user"))
        .text.substr(0, 9);
  };
  EXPECT_EQ(first_word("auto"), "templated");
  EXPECT_EQ(first_word("deepseek_v32"), "<｜begin");
  EXPECT_THROW(first_word("mistral"), ConfigError);
  config.model_type = "deepseek_v32";
  EXPECT_EQ(first_word("auto"), "<｜begin");
  EXPECT_EQ(first_word("hf"), "templated");
}

TEST_F(WrittenPrompts, AUsersTextNeverBecomesAControlToken) {
  const std::vector<std::string> controls{"<｜User｜>",   "｜DSML｜",       "</think>",
                                          "<tool_call>",  "<|im_start|>",   "[INST]",
                                          "[TOOL_CALLS]", "[/TOOL_RESULTS]"};
  Json file = ReadJsonFile(test::Fixture("models/llama/tokenizer.json"));
  for (auto id = file["model"]["vocab"].size(); const std::string& control : controls) {
    if (control == "<|im_start|>") continue;  // The tiny tokenizer has it.
    file["added_tokens"].push_back(
        {{"id", id++}, {"content", control}, {"special", control.starts_with('[')}});
  }
  const Tokenizer tokenizer(test::TempDir().Write("tokenizer.json", DumpJson(file)));
  const auto count = [&](const ChatPrompter& prompter, const std::string& control,
                         const std::string& text) {
    Json body = fixture.at("requests").at("loop");
    body["messages"][0]["content"] = body["messages"][2]["content"] = text;
    body["tools"][0]["function"]["description"] = text;
    return std::ranges::count(tokenizer.Encode(Write(prompter, body), false),
                              *tokenizer.Find(control));
  };
  for (const TokenizerConfig& config : {TokenizerConfig{.model_type = "deepseek_v32"},
                                        {.model_type = "qwen4_moe"},
                                        {.tekken_version = 3},
                                        {.tekken_version = 13}}) {
    const ChatPrompter prompter(&tokenizer, config, {}, nullptr);
    int guarded = 0;
    for (const std::string& control : controls) {
      const auto own = count(prompter, control, "a");
      if (own == 0) continue;
      EXPECT_EQ(count(prompter, control, control), own) << control;
      ++guarded;
    }
    EXPECT_GE(guarded, 2);
  }
}

}  // namespace
}  // namespace lockstep
