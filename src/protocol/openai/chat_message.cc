#include "protocol/openai/chat_message.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

#include "protocol/chat/custom_tools.h"
#include "protocol/dialects/markup.h"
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

void WriteCalls(std::span<const Call> calls, const CallStyle& style, bool indexed,
                JsonWriter& json) {
  const auto write = [&](const Call& call) {
    if (indexed) json.Key("index").Int(call.index);
    const bool custom = style.custom_tools.contains(call.name);
    const char* type = custom ? "custom" : "function";
    if (!call.name.empty()) {
      const auto own = style.markup != nullptr
                           ? style.markup->NewCallId(call.name, style.past_calls + call.index)
                           : std::nullopt;
      json.Key("id").String(own ? *own : "chatcmpl-tool-" + MakeRequestId(""));
      json.Key("type").String(type);
    }
    json.Key(type).Object([&] {
      if (!call.name.empty()) json.Key("name").String(call.name);
      custom ? json.Key("input").String(CustomInput(call.arguments))
             : json.Key("arguments").String(call.arguments);
    });
  };
  if (calls.empty()) return;
  json.Key("tool_calls").Array([&] {
    for (const Call& call : calls) json.Object([&] { write(call); });
  });
}

}  // namespace

void WriteMessage(std::string_view echo, std::span<const MessagePiece> pieces,
                  const CallStyle& style, JsonWriter& json) {
  JoinedPieces message(pieces);
  message.content.insert(0, echo);
  json.Key("content");
  message.has_content() ? json.String(message.content) : json.Null();
  WriteReasoning(message.reasoning, json);
  WriteCalls(message.calls, style, /*indexed=*/false, json);
}

void WriteMessageDelta(std::span<const MessagePiece> pieces, const CallStyle& style,
                       JsonWriter& json) {
  const JoinedPieces message(pieces);
  if (message.has_content()) json.Key("content").String(message.content);
  if (!message.reasoning.empty()) WriteReasoning(message.reasoning, json);
  WriteCalls(message.calls, style, /*indexed=*/true, json);
}

std::vector<MessagePiece> CustomCallBuffer::Pass(std::span<const MessagePiece> pieces,
                                                 const std::set<std::string>& custom_tools,
                                                 bool last) {
  std::vector<MessagePiece> passed;
  const auto release = [&] {
    std::ranges::move(std::exchange(held_, {}), std::back_inserter(passed));
  };
  for (const MessagePiece& piece : pieces) {
    if (piece.text.empty()) continue;
    if (!held_.empty() && piece.part == Part::kArguments) {
      held_.back().text += piece.text;
      continue;
    }
    release();
    if (piece.part == Part::kCallName && custom_tools.contains(piece.text)) {
      held_ = {piece, {Part::kArguments, "", piece.call}};
    } else {
      passed.push_back(piece);
    }
  }
  if (last) release();
  return passed;
}

}  // namespace lockstep
