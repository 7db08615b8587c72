#include "protocol/openai/chat_message.h"

#include <string>
#include <vector>

#include "protocol/replies/request_id.h"

namespace lockstep {
namespace {

struct Call {
  int index = 0;
  std::string name;  // Empty if the call began earlier.
  std::string arguments;
};

struct JoinedPieces {
  explicit JoinedPieces(std::span<const MessagePiece> pieces) {
    for (const auto& [part, text, call] : pieces) {
      if (part == Part::kReasoning || part == Part::kContent) {
        (part == Part::kContent ? content : reasoning) += text;
        continue;
      }
      if (calls.empty() || calls.back().index != call) calls.push_back({.index = call});
      (part == Part::kCallName ? calls.back().name : calls.back().arguments) += text;
    }
  }

  bool has_content() const { return !content.empty() || (reasoning.empty() && calls.empty()); }

  std::string content;
  std::string reasoning;
  std::vector<Call> calls;
};

// Clients read one name or the other.
void WriteReasoning(std::string_view text, JsonWriter& json) {
  for (const char* name : {"reasoning", "reasoning_content"}) {
    text.empty() ? json.Key(name).Null() : json.Key(name).String(text);
  }
}

void WriteCalls(std::span<const Call> calls, bool indexed, JsonWriter& json) {
  const auto write = [&](const Call& call) {
    if (indexed) json.Key("index").Int(call.index);
    if (!call.name.empty()) {
      json.Key("id").String("chatcmpl-tool-" + MakeRequestId(""));
      json.Key("type").String("function");
    }
    json.Key("function").Object([&] {
      if (!call.name.empty()) json.Key("name").String(call.name);
      json.Key("arguments").String(call.arguments);
    });
  };
  if (calls.empty()) return;
  json.Key("tool_calls").Array([&] {
    for (const Call& call : calls) json.Object([&] { write(call); });
  });
}

}  // namespace

void WriteMessage(std::string_view echo, std::span<const MessagePiece> pieces, JsonWriter& json) {
  JoinedPieces message(pieces);
  message.content.insert(0, echo);
  json.Key("content");
  message.has_content() ? json.String(message.content) : json.Null();
  WriteReasoning(message.reasoning, json);
  WriteCalls(message.calls, /*indexed=*/false, json);
}

void WriteMessageDelta(std::span<const MessagePiece> pieces, JsonWriter& json) {
  const JoinedPieces message(pieces);
  if (message.has_content()) json.Key("content").String(message.content);
  if (!message.reasoning.empty()) WriteReasoning(message.reasoning, json);
  WriteCalls(message.calls, /*indexed=*/true, json);
}

}  // namespace lockstep
