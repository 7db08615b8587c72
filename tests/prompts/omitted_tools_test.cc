#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/file.h"
#include "prompts/prompter.h"
#include "protocol/dialects/registry.h"
#include "protocol/parsers/message_parser.h"

namespace lockstep {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr const char* kRolesOnly =
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}";

const Json& ToolLoop() {
  static const Json body = ParseJson(R"({
    "tools": [{"type": "function", "function": {"name": "offered", "description": "Does it.",
      "parameters": {"type": "object", "properties": {"a": {"type": "string", "description": "A."}}}}}],
    "messages": [
      {"role": "user", "content": "Hi"},
      {"role": "assistant", "tool_calls": [
        {"id": "call00001", "type": "function", "function": {"name": "f", "arguments": {"a": "first_value"}}},
        {"id": "call00002", "type": "function", "function": {"name": "g", "arguments": {"a": "second_value"}}}]},
      {"role": "tool", "tool_call_id": "call00001", "content": "first_result"},
      {"role": "tool", "tool_call_id": "call00002", "content": "second_result"}]})");
  return body;
}

std::string Rendered(const std::string& source, const Json& body, const CallMarkup* format) {
  return ChatPrompter(nullptr, test::ConfigWith(source), {}, format)
      .Render(ReadConversation(Field(body)))
      .content.text;
}

TEST(OmittedTools, ToolsCallsAndResultsAreWrittenIntoTheMessages) {
  const std::string prompt = Rendered(kRolesOnly, ToolLoop(), &HermesCalls());
  EXPECT_THAT(prompt, StartsWith("[system]You can call these functions:\n"
                                 R"({"name": "offered", "description": "Does it.", )"));
  EXPECT_THAT(prompt, EndsWith(R"([user]Hi[assistant]<tool_call>
{"name": "f", "arguments": {"a": "first_value"}}
</tool_call>
<tool_call>
{"name": "g", "arguments": {"a": "second_value"}}
</tool_call>[user]<tool_response>
first_result
</tool_response>
<tool_response>
second_result
</tool_response>)"));
}

TEST(OmittedTools, EachParserReadsTheCallsThatAreWrittenForIt) {
  std::vector<const CallMarkup*> markups = CallMarkups();
  markups.push_back(nullptr);
  for (const CallMarkup* format : markups) {
    const CallMarkup& markup = format != nullptr ? *format : JsonListCalls();
    const std::string prompt = Rendered(kRolesOnly, ToolLoop(), format);
    const std::size_t start = prompt.find("[assistant]") + std::string_view("[assistant]").size();
    MessageParser parser({.reasoning = markup.reasoning(),
                          .calls = &markup,
                          .types = std::make_shared<ParameterTypes>()});
    parser.Append(prompt.substr(start, prompt.rfind("[user]") - start));
    parser.Finish();
    std::string read;
    for (const MessagePiece& piece : parser.TakePieces()) read += piece.text;
    EXPECT_EQ(read, R"(f{"a": "first_value"}g{"a": "second_value"})") << prompt;
  }
}

TEST(OmittedTools, AConversationWithoutToolsIsLeftAlone) {
  const Json body = ParseJson(R"({"messages": [{"role": "user", "content": "a"},
    {"role": "user", "content": "b"}, {"role": "assistant", "content": "c"}]})");
  EXPECT_EQ(Rendered(kRolesOnly, body, &HermesCalls()), "[user]a[user]b[assistant]c");
}

TEST(OmittedTools, ATemplateThatKnowsOnlyAlternatingTurnsGetsThose) {
  const std::string strict = R"({% for m in messages %}
    {%- if m.role != ['user', 'assistant'][loop.index0 % 2] %}{{ raise_exception('no') }}{% endif -%}
    [{{ m.role }}]{{ m.content }}{% endfor %})";
  Json body = ToolLoop();
  body["messages"].push_back({{"role", "user"}, {"content", "Well?"}});
  const std::string prompt = Rendered(strict, body, &LlamaJsonCalls());
  EXPECT_THAT(prompt, StartsWith("[user]You can call"));
  EXPECT_THAT(prompt, EndsWith("second_result\n</tool_response>\nWell?"));
}

TEST(OmittedTools, ATemplateThatPrintsOneCallOfAMessageGetsAMessageForEach) {
  const std::string source = R"({{ tools[0].function.name }}{% for m in messages %}[{{ m.role }}]
    {{- m.tool_calls[0].function.name if m.tool_calls else m.content }}{% endfor %})";
  Json body = ToolLoop();
  std::swap(body["messages"][2], body["messages"][3]);
  EXPECT_EQ(Rendered(source, body, &HermesCalls()),
            "offered[user]Hi[assistant]f[tool]first_result[assistant]g[tool]second_result");
}

TEST(OmittedTools, CallsOutliveATemplateThatPrintsTheTextInTheirPlace) {
  const std::string source =
      "{% for m in messages %}{{ m.content or m.tool_calls | tojson }}{% endfor %}";
  Json body = ToolLoop();
  body["messages"][1]["content"] = "One moment.";
  const std::string prompt = Rendered(source, body, &HermesCalls());
  for (const char* text : {"One moment.", "first_value", "second_value", "second_result"}) {
    EXPECT_THAT(prompt, HasSubstr(text));
  }
}

TEST(Documents, AreRefusedIfThePromptWouldLackThem) {
  Json body = ParseJson(R"({"messages": [{"role": "user", "content": "Hi"}], "documents": []})");
  EXPECT_EQ(Rendered(kRolesOnly, body, nullptr), "[user]Hi");
  body["documents"].push_back({{"text", "A fact."}});
  const auto refused = testing::ThrowsMessage<RequestError>(HasSubstr("Put their text in a"));
  EXPECT_THAT([&] { Rendered(kRolesOnly, body, nullptr); }, refused);
  EXPECT_THAT([&] { Rendered("{{ (documents or [{}])[0].title }}", body, nullptr); }, refused);
  EXPECT_EQ(Rendered("{{ documents[0].text }}", body, nullptr), "A fact.");

  const Tokenizer tokenizer = test::TokenizerWith({"<|channel|>"});
  const ChatPrompter harmony(&tokenizer, {.model_type = "gpt_oss"}, {}, &HarmonyCalls());
  EXPECT_THAT([&] { harmony.Render(ReadConversation(Field(body))); }, refused);
}

TEST(OmittedTools, ATemplateThatPrintsToolsInASystemMessageGetsOne) {
  const std::string source =
      "{% if messages[0].role == 'system' %}{{ tools[0].function.name }}{% endif %}";
  EXPECT_EQ(Rendered(source, ToolLoop(), &HermesCalls()), "offered");
}

TEST(OmittedTools, NoFamilysTemplateLosesAnyOrRepeatsThem) {
  const auto files = test::FamilyTemplates();
  if (files.empty()) GTEST_SKIP() << "set LOCKSTEP_TEST_DATA to a folder with chat_templates/";
  std::size_t rendered = 0;
  for (const std::filesystem::path& file : files) {
    SCOPED_TRACE(file.filename().string());
    for (const Json& said : {Json(), Json("One moment.")}) {
      Json body = ToolLoop();
      body["messages"][1]["content"] = said;
      std::string prompt;
      try {
        prompt = Rendered(ReadTextFile(file), body, &HermesCalls());
      } catch (const RequestError&) {
        continue;  // It takes no tools, or no plain chat.
      }
      ++rendered;
      EXPECT_THAT(prompt, HasSubstr("offered"));
      for (const char* text : {"first_value", "second_value", "first_result", "second_result"}) {
        EXPECT_THAT(prompt, HasSubstr(text));
        EXPECT_EQ(prompt.find(text), prompt.rfind(text));
      }
    }
  }
  EXPECT_GT(rendered, 2 * files.size() * 3 / 4);
}

}  // namespace
}  // namespace lockstep
