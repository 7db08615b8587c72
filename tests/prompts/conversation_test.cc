#include "protocol/chat/conversation.h"

#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "prompts/prompter.h"
#include "protocol/chat/message_builder.h"
#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

std::string PrintedValues(Conversation conversation) {
  static const ChatPrompter prompter(
      nullptr, test::ConfigWith("{{ tools | tojson }}\n{{ messages | tojson }}"), {}, {});
  return prompter.Render(std::move(conversation)).content.text;
}

TEST(Conversation, WithoutJsonGivesTheTemplateWhatAChatCompletionWould) {
  const Json body = ParseJson(R"({
    "tools": [{"type": "function", "function":
      {"name": "f", "description": "F.", "parameters": {"type": "object"}, "strict": false}}],
    "messages": [
      {"role": "user", "content": ["a", {"type": "text", "text": "b"}]},
      {"role": "assistant", "content": "c", "reasoning_content": "de", "tool_calls": [
        {"id": "1", "type": "function", "function": {"name": "f", "arguments": {"z": 1.0, "a": 2}}}]},
      {"role": "tool", "tool_call_id": "1", "content": "g"}]})");

  MessageBuilder messages;
  messages.AddContent("user", {TextPart{"a"}, TextPart{"b"}});
  messages.AddReasoning("d");
  messages.AddContent("assistant", TextContent("c"));
  messages.AddReasoning("e");
  messages.AddCall({.id = "1", .name = "f", .arguments = R"({"z":1.0,"a":2})"});
  messages.AddResult("1", TextContent("g"));
  const Json schema = {{"type", "object"}};
  const ToolDefinition tool{"f", Field::At("tools"), "F.", Field(schema), false};

  EXPECT_EQ(PrintedValues({.messages = std::move(messages).Finish(), .tools = {tool}}),
            PrintedValues(ReadConversation(Field(body))));
}

TEST(Conversation, KeepsTheKeysOfAChatCompletionsCallsInTheirOrder) {
  const Json body = ParseJson(R"({
    "messages": [{"role": "assistant", "tool_calls": [
      {"index": 0, "function": {"arguments": "{\"a\": 1}", "name": "f"}, "id": 7}]}]})");
  const std::string printed = PrintedValues(ReadConversation(Field(body)));
  EXPECT_THAT(printed,
              testing::HasSubstr(
                  R"({"index": 0, "function": {"arguments": {"a": 1}, "name": "f"}, "id": 7})"));
}

// Responses and Messages join and split items, so the limits on a body's lists do not imply these.
TEST(Conversation, IsHeldToTheLimitsOfARequestUnderTheNameOfItsApi) {
  constexpr int kTooMany = limit::kListItems + 1;
  const std::vector<std::vector<Message>> beyond = {
      {},
      std::vector<Message>(kTooMany, {.role = "user"}),
      {{.role = ""}},
      {{.role = "assistant", .content = std::vector<ContentPart>(kTooMany)}},
      {{.role = "assistant", .tool_calls = std::vector<ToolCall>(kTooMany)}}};
  for (const std::vector<Message>& messages : beyond) {
    EXPECT_THAT([&] { PrintedValues({.messages = messages, .messages_field = "input"}); },
                testing::Throws<RequestError>(testing::Property(&RequestError::field, "input")));
  }
}

// A stored conversation grows over many requests, and the template gets all its arguments parsed.
TEST(Conversation, CountsTheValuesWithinArgumentsThatAreText) {
  const auto values = [](const char* arguments) {
    return Measure({{.role = "assistant", .tool_calls = {{.arguments = arguments}}}}).values;
  };
  EXPECT_EQ(values(R"({"a": [1, 2, "3, 4"]})") - values(""), 4);
}

}  // namespace
}  // namespace lockstep
