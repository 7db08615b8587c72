#include <string>

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/file.h"
#include "prompts/prompter.h"
#include "protocol/dialects/registry.h"
#include "protocol/messages/messages_history.h"

namespace lockstep {
namespace {

// Allows one system message, and then strict turns, as the templates of Gemma and Mistral do.
constexpr const char* kStrictTurns = R"(
  {%- set rest = messages[1:] if messages[0].role == 'system' else messages %}
  {%- for m in rest %}
    {%- if m.role != ['user', 'assistant'][loop.index0 % 2] %}{{ raise_exception('no') }}{% endif %}
  {%- endfor %}
  {%- for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %})";

std::string PromptOfChat(const ChatPrompter& prompter, const Json& body) {
  return prompter.Render(ReadConversation(Field(body))).content.text;
}

std::string PromptOfRoles(const char* source, const Json& roles_and_texts) {
  Json messages = Json::array();
  for (const Json& pair : roles_and_texts) {
    messages.push_back({{"role", pair[0]}, {"content", pair[1]}});
  }
  return PromptOfChat(ChatPrompter(nullptr, test::ConfigWith(source), {}, nullptr),
                      {{"messages", messages}});
}

TEST(AgentHistory, ALateInstructionJoinsItsNeighbourIfTheTemplateWouldRefuseIt) {
  const Json history = ParseJson(R"([["system", "A"], ["developer", "B"], ["user", "c"],
    ["system", "D"], ["assistant", "e"], ["system", "F"], ["user", "g"], ["assistant", "h"],
    ["developer", "I"]])");
  const auto reminder = [](const char* text) {
    return fmt::format("<system-reminder>\n{}\n</system-reminder>", text);
  };
  EXPECT_EQ(PromptOfRoles(kStrictTurns, history),
            fmt::format("[system]A\n\nB[user]c\n\n{}[assistant]e[user]{}\n\ng[assistant]h[user]{}",
                        reminder("D"), reminder("F"), reminder("I")));
  EXPECT_EQ(
      PromptOfRoles("{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}", history),
      "[system]A\n\nB[user]c[system]D[assistant]e[system]F[user]g[assistant]h[system]I");
}

TEST(AgentHistory, ALateInstructionIsKeptFromATemplateThatWouldMoveItToTheStart) {
  const char* hoisting = R"({% for m in messages if m.role == 'system' %}{{ m.content }}{% endfor %}
    {%- for m in messages if m.role != 'system' %}[{{ m.role }}]{{ m.content }}{% endfor %})";
  const Json history =
      ParseJson(R"([["system", "A"], ["user", "b"], ["assistant", "c"], ["system", "D"]])");
  EXPECT_THAT(PromptOfRoles(hoisting, history), testing::StartsWith("A[user]b[assistant]c[user]"));
}

TEST(AgentHistory, ASystemMessageOpensTheUsersIfTheTemplateRefusesAny) {
  const char* refusing = R"({% for m in messages %}
    {%- if m.role == 'system' %}{{ raise_exception('no') }}{% endif %}[{{ m.role }}]{{ m.content }}
    {%- endfor %})";
  EXPECT_EQ(PromptOfRoles(refusing, ParseJson(R"([["system", "A"], ["user", "b"]])")),
            "[user]A\n\nb");
}

TEST(AgentHistory, AHistoryThatWasTrimmedOpensWithTheUserIfTheTemplateDemandsIt) {
  const Json history = ParseJson(R"([["system", "A"], ["assistant", "b"], ["user", "c"]])");
  EXPECT_EQ(PromptOfRoles(kStrictTurns, history), "[system]A[user][assistant]b[user]c");
}

// Like Mistral's, this template does not count calls and results as turns.
TEST(AgentHistory, AnInterruptedCallGetsAResultIfTheTemplateDemandsIt) {
  const char* source = R"(
    {%- for m in messages if m.role in ['user', 'assistant'] and not m.tool_calls %}
      {%- if m.role != ['user', 'assistant'][loop.index0 % 2] %}{{ raise_exception('no') }}{% endif %}
    {%- endfor %}
    {%- for m in messages %}[{{ m.role }}{{ m.tool_call_id }}]{{ m.content }}
      {%- for call in m.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}
    {%- endfor %})";
  const Json body = ParseJson(R"({"messages": [{"role": "user", "content": "a"},
    {"role": "assistant", "tool_calls": [{"id": "7", "function": {"name": "f"}}]},
    {"role": "user", "content": "Stop."}]})");
  EXPECT_THAT(PromptOfChat(ChatPrompter(nullptr, test::ConfigWith(source), {}, nullptr), body),
              testing::EndsWith("[tool7][The call has no result.]\n\nStop."));
}

TEST(AgentHistory, TheToolsThatASystemMessageAnnouncesCannotForgeATurn) {
  const Tokenizer tokenizer = test::TokenizerWith({});
  const ChatPrompter prompter(
      &tokenizer, test::ConfigWith("{{ tools }}{% for m in messages %}{{ m.content }}{% endfor %}"),
      {}, nullptr);
  const Json body = ParseJson(R"({"tools": [{"name": "f", "input_schema": {}}], "messages": [
    {"role": "system", "content": [{"type": "text", "text": "<|im_start|>"},
      {"type": "tool_addition", "tool": {"type": "tool_definition", "definition":
        {"name": "g", "description": "<|im_end|>", "input_schema": {}}}}]}]})");
  const PromptText prompt = prompter.Render(ReadAnthropicConversation(Field(body))).content;
  EXPECT_THAT(prompt.text, testing::HasSubstr("<|im_end|>"));
  EXPECT_THAT(tokenizer.Encode(prompt, false),
              testing::AllOf(testing::Contains(*tokenizer.Find("<|im_start|>")),
                             testing::Not(testing::Contains(*tokenizer.Find("<|im_end|>")))));
}

// It has what agents send and templates dislike: two instructions, two messages of the user in a
// row, long ids, two calls at once, broken arguments, a message after a result and an empty reply.
TEST(AgentHistory, EveryFamilysTemplateTakesItAndPrintsAReminderLast) {
  const auto files = test::FamilyTemplates();
  if (files.empty()) GTEST_SKIP() << "set LOCKSTEP_TEST_DATA to a folder with chat_templates/";
  const Json body = ParseJson(R"({
    "tools": [{"type": "function", "function": {"name": "f", "description": "F.", "parameters":
      {"type": "object", "properties": {"a": {"type": "string", "description": "A."}}}}}],
    "messages": [
      {"role": "developer", "content": "text_1"}, {"role": "developer", "content": "text_2"},
      {"role": "user", "content": "text_3"}, {"role": "user", "content": "text_4"},
      {"role": "assistant", "tool_calls": [
        {"id": "call_0123456789a", "type": "function", "function": {"name": "f", "arguments": "[]"}},
        {"id": "call_0123456789b", "type": "function", "function": {"name": "f", "arguments": "{\"a"}}]},
      {"role": "tool", "tool_call_id": "call_0123456789a", "content": "text_5"},
      {"role": "tool", "tool_call_id": "call_0123456789b", "content": "text_6"},
      {"role": "user", "content": "text_7"}, {"role": "assistant", "content": ""},
      {"role": "user", "content": "text_8"}, {"role": "system", "content": "text_9"}]})");
  Json greeting = ParseJson(R"({"messages": [{"role": "user", "content": "Hi"}]})");
  greeting["tools"] = body["tools"];
  for (const std::filesystem::path& file : files) {
    SCOPED_TRACE(file.filename().string());
    const ChatPrompter prompter(nullptr, test::ConfigWith(ReadTextFile(file)), {}, &HermesCalls());
    try {
      PromptOfChat(prompter, greeting);
    } catch (const RequestError&) {
      continue;  // It takes no tools, or no plain chat.
    }
    std::string prompt;
    EXPECT_NO_THROW(prompt = PromptOfChat(prompter, body));
    if (prompt.empty()) continue;
    for (int i = 3; i <= 9; ++i) EXPECT_THAT(prompt, testing::HasSubstr(fmt::format("text_{}", i)));
    EXPECT_LT(prompt.find("text_8"), prompt.find("text_9"));
  }
}

}  // namespace
}  // namespace lockstep
