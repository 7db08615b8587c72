#include "protocol/messages/messages_history.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "protocol/chat/chat_fields.h"
#include "protocol/chat/message_builder.h"
#include "protocol/chat/tool_set.h"
#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

std::string_view TypeOf(const Field& object) { return object["type"].ShortText(); }

std::vector<Field> Blocks(const Field& content) {
  if (content && !content.is_list()) content.Refuse("must be a string or a list of blocks.");
  return content.Items(limit::kListItems);
}

bool IsToolResult(const Field& block) { return TypeOf(block) == "tool_result"; }

bool HasToolResults(const Field& message) {
  const Field content = message["content"];
  return !content.is_string() && std::ranges::any_of(Blocks(content), IsToolResult);
}

// Anthropic's servers leave these in a history. What came of them is in the text that follows.
bool IsServerRecord(std::string_view type) {
  return type.ends_with("_tool_use") || type.ends_with("_tool_result") ||
         type == "redacted_thinking" || type == "mcp_tool_listing" || type == "fallback";
}

bool IsBuiltInSearch(const Field& tool) {
  return tool["type"].String().value_or("").starts_with("tool_search_tool_");
}

ToolDefinition ReadAnthropicTool(const Field& tool) {
  if (tool["type"] && TypeOf(tool) != "custom") {
    tool.Refuse("is a built-in tool, and '{}' is not supported by this server. Leave it out.",
                TypeOf(tool));
  }
  std::string name(ReadToolName(tool["name"]));
  return ReadFlatTool(std::move(name), tool, tool["input_schema"].Required());
}

ToolChoice ReadAnthropicToolChoice(const Field& field) {
  if (!field) return {};
  const std::string_view type = TypeOf(field);
  ToolChoice choice{.parallel = !field["disable_parallel_tool_use"].Bool().value_or(false)};
  if (type == "none") {
    choice.mode = ToolChoice::Mode::kNone;
  } else if (type == "any") {
    choice.mode = ToolChoice::Mode::kRequired;
  } else if (type == "tool") {
    choice.mode = ToolChoice::Mode::kNamed;
    choice.name = field["name"].ShortText();
  } else if (type != "auto") {
    field["type"].Refuse("must be auto, any, tool or none, not {}.", Quote(type));
  }
  return choice;
}

ToolCall ReadToolUseBlock(const Field& block) {
  ToolCall call{.id = block["id"].RequiredString(),
                .name = PastCallName(block["name"].RequiredString()),
                .arguments = "{}"};
  if (const Field input = block["input"]; input.is_object()) call.arguments = &input.json();
  return call;
}

// Turns blocks into messages, and applies those that change the tools.
class BlockReader {
 public:
  BlockReader(MessageBuilder& messages, ToolSet& tools) : messages_(messages), tools_(tools) {}

  void AddMessage(const Field& message, bool newest_of_user) {
    const std::string_view role = message["role"].ShortText();
    const Field content = message["content"].Required();
    if (role == "system") {
      AddSystem(content);
    } else if (role != "user" && role != "assistant") {
      message["role"].Refuse("must be user, assistant or system, not {}.", Quote(role));
    } else if (content.is_string()) {
      messages_.AddContent(role, TextContent(content.RequiredString()));
    } else if (role == "user") {
      AddUserBlocks(content, MediaIn(role, newest_of_user));
    } else {
      AddAssistantBlocks(content);
    }
  }

  void AddSystem(const Field& content) {
    std::string text(content.is_string() ? WithoutBillingHeader(content.RequiredString()) : "");
    std::vector<ContentPart> parts;
    for (const Field& block : content.is_string() ? std::vector<Field>() : Blocks(content)) {
      if (TypeOf(block) == "tool_addition") {
        AddTool(block["tool"].Required(), parts);
      } else if (TypeOf(block) == "tool_removal") {
        std::string note = tools_.Remove(block["tool"].Required()["name"].String().value_or(""));
        if (!note.empty()) parts.emplace_back(TextPart{std::move(note), /*untrusted=*/true});
      } else if (TypeOf(block) != "text") {
        block.Refuse("has the type {}, but only text is supported here.", Quote(TypeOf(block)));
      } else {
        text += WithoutBillingHeader(block["text"].RequiredString());
      }
    }
    if (!text.empty()) parts.insert(parts.begin(), TextPart{std::move(text)});
    if (!parts.empty()) messages_.AddContent("system", std::move(parts));
  }

 private:
  // A reference may outlive its tool in a client's history, and then adds nothing.
  void AddTool(const Field& change, std::vector<ContentPart>& parts) {
    std::string name(change["name"].String().value_or(""));
    if (TypeOf(change) == "tool_definition") {
      ToolDefinition tool = ReadAnthropicTool(change["definition"].Required());
      tool.loading = ToolDefinition::Loading::kDeferred;
      name = tool.name;
      tools_.Define(std::move(tool));
    }
    if (tools_.Contains(name)) parts.push_back(AnnounceTools(tools_.Load(name)));
  }

  ContentPart ReadBlock(const Field& block, Media media) {
    const std::string_view type = TypeOf(block);
    if (type == "text") return TextPart{block["text"].RequiredString()};
    if (type == "tool_reference") return TextPart{tools_.Load(block["tool_name"].ShortText())};
    if (type == "compaction") return TextPart{std::string(block["content"].String().value_or(""))};
    if (type == "search_result") return ReadSource(block, "source", block["content"], media);
    if (type == "document") {
      const Field source = block["source"].Required();
      if (TypeOf(source) == "text") return ReadSource(block, "context", source["data"], media);
      if (TypeOf(source) == "content")
        return ReadSource(block, "context", source["content"], media);
    }
    return ReadMedia(block, type, media);
  }

  std::vector<ContentPart> ReadBlocks(const Field& content, Media media) {
    if (content.is_string()) return TextContent(content.RequiredString());
    std::vector<ContentPart> parts;
    for (const Field& block : Blocks(content)) parts.push_back(ReadBlock(block, media));
    return parts;
  }

  // A document or a search result: a line for its title, one for its member `about`, and its text.
  ContentPart ReadSource(const Field& block, const char* about, const Field& content, Media media) {
    std::string text;
    for (const char* name : {"title", about}) {
      if (const auto line = block[name].String()) text += fmt::format("{}\n", *line);
    }
    return TextPart{text + JoinTexts(ReadBlocks(content.Required(), media), "\n")};
  }

  // No template prints `is_error`, so the text says it.
  std::vector<ContentPart> ReadResult(const Field& result) {
    std::vector<ContentPart> parts = ReadBlocks(result["content"], Media::kNote);
    if (!result["is_error"].Bool().value_or(false)) return parts;
    if (parts.empty()) parts.emplace_back(TextPart{});
    std::visit([](TextPart& first) { first.text.insert(0, "Error: "); }, parts.front());
    return parts;
  }

  // Results go first, since templates expect them straight after their calls.
  void AddUserBlocks(const Field& content, Media media) {
    std::vector<ContentPart> parts;
    for (const Field& block : Blocks(content)) {
      if (IsToolResult(block)) {
        messages_.AddResult(block["tool_use_id"].RequiredString(), ReadResult(block));
      } else {
        parts.push_back(ReadBlock(block, media));
      }
    }
    if (!parts.empty()) messages_.AddContent("user", std::move(parts));
  }

  void AddAssistantBlocks(const Field& content) {
    for (const Field& block : Blocks(content)) {
      const std::string_view type = TypeOf(block);
      if (type == "thinking") {
        messages_.AddReasoning(block["thinking"].RequiredString());
      } else if (type == "tool_use") {
        messages_.AddCall(ReadToolUseBlock(block));
      } else if (!IsServerRecord(type)) {
        messages_.AddContent("assistant", {ReadBlock(block, Media::kNote)});
      }
    }
  }

  MessageBuilder& messages_;
  ToolSet& tools_;
};

}  // namespace

Conversation ReadAnthropicConversation(const Field& body) {
  // This server cannot run a search for tools, so with a built-in one the model sees all of them.
  bool model_can_search = true;
  ToolSet tools;
  for (const Field& tool : body["tools"].Items(limit::kListItems)) {
    if (IsBuiltInSearch(tool)) {
      model_can_search = false;
    } else {
      tools.Declare(ReadAnthropicTool(tool));
    }
  }

  MessageBuilder messages;
  BlockReader reader(messages, tools);
  reader.AddSystem(body["system"]);
  const std::vector<Field> history = body["messages"].Required().Items(limit::kListItems);
  const auto newest = std::find_if(history.rbegin(), history.rend(), [](const Field& message) {
    return message["role"].String() == "user";
  });
  const bool is_own = newest != history.rend() && !HasToolResults(*newest);
  for (const Field& message : history) {
    reader.AddMessage(message, is_own && &message == &*newest);
  }

  Conversation conversation{.tool_choice = ReadAnthropicToolChoice(body["tool_choice"])};
  if (messages.CanContinue()) conversation.end = PromptEnd::kInsideLastMessage;
  conversation.messages = std::move(messages).Finish();
  conversation.tools = std::move(tools).Finish(conversation.tool_choice, model_can_search);
  return conversation;
}

}  // namespace lockstep
