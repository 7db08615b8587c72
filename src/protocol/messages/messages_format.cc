#include "protocol/messages/messages_format.h"

#include <cstdint>
#include <string>
#include <variant>

#include "protocol/parsers/json_text.h"
#include "protocol/replies/block_format.h"

namespace lockstep {
namespace {

// A tool's input is an object, so arguments that were cut off or are broken cannot be shown.
std::string_view InputOf(const Block& call) {
  const std::size_t start = call.text.find_first_not_of(kBlanks);
  const bool whole = start != std::string::npos && call.text[start] == '{' && IsJson(call.text);
  return whole ? std::string_view(call.text) : "{}";
}

// Clients only send a signature back, and some drop a thought that has none.
void WriteBlock(const Block& block, JsonWriter& json) {
  if (block.kind == Part::kContent) {
    json.Key("type").String("text");
    json.Key("text").String(block.text);
  } else if (block.kind == Part::kReasoning) {
    json.Key("type").String("thinking");
    json.Key("thinking").String(block.text);
    json.Key("signature").String(block.state == Block::State::kOpen ? "" : block.id);
  } else {
    json.Key("type").String("tool_use");
    json.Key("id").String("toolu_" + block.id);
    json.Key("name").String(block.name);
    json.Key("input").Raw(InputOf(block));
  }
}

class MessagesFormat final : public BlockFormat {
 public:
  MessagesFormat(const Field& body, std::string_view request_id, const PreparedChat& chat,
                 const ApiContext& context)
      : BlockFormat(body, chat, context), id_(fmt::format("msg_{}", request_id)) {}

  ReplyText StreamError(const ApiError& error) override {
    return fmt::format("event: error\ndata: {}\n\n", ErrorBody(error, ErrorStyle::kAnthropic));
  }

 private:
  ReplyText Started() override {
    return Event("message_start", [&](JsonWriter& json) { json.Key("message").Insert(Body()); });
  }

  ReplyText Opened() override {
    return BlockEvent("content_block_start", [&](JsonWriter& json) {
      json.Key("content_block").Object([&] { WriteBlock(blocks().back(), json); });
    });
  }

  ReplyText Grew(std::string_view text) override {
    const Part kind = blocks().back().kind;
    if (kind == Part::kContent) return Delta("text_delta", "text", text);
    if (kind == Part::kReasoning) return Delta("thinking_delta", "thinking", text);
    return Delta("input_json_delta", "partial_json", text);
  }

  ReplyText Closed() override {
    const Block& block = blocks().back();
    ReplyText signature = block.kind == Part::kReasoning
                              ? Delta("signature_delta", "signature", block.id)
                              : ReplyText();
    return std::move(signature) + BlockEvent("content_block_stop", [](JsonWriter&) {});
  }

  ReplyText Ended() override {
    const auto write = [&](JsonWriter& json) {
      json.Key("delta").Object([&] { WriteStop(json); });
      json.Key("usage").Object([&] { WriteUsage(json); });
      WriteTokenIds(json);
    };
    return Event("message_delta", write) + Event("message_stop", [](JsonWriter&) {});
  }

  ReplyText Body() override {
    return ReplyText::Object([&](JsonWriter& json) {
      json.Key("id").String(id_);
      json.Key("type").String("message");
      json.Key("role").String("assistant");
      json.Key("model").String(context().options.model_names.front());
      json.Key("content").Array([&] {
        for (const Block& block : blocks()) json.Object([&] { WriteBlock(block, json); });
      });
      WriteStop(json);
      json.Key("usage").Object([&] { WriteUsage(json); });
      WriteProvenance(json);
      if (finish()) WriteTokenIds(json);
    });
  }

  ReplyText BlockEvent(const char* type, const Members& members) const {
    return Event(type, [&](JsonWriter& json) {
      json.Key("index").Int(Count(blocks()) - 1);
      members(json);
    });
  }

  ReplyText Delta(const char* type, const char* key, std::string_view text) const {
    return BlockEvent("content_block_delta", [&](JsonWriter& json) {
      json.Key("delta").Object([&] {
        json.Key("type").String(type);
        json.Key(key).String(text);
      });
    });
  }

  const std::string* stop_sequence() const {
    return finish() ? std::get_if<std::string>(&finish()->stop_reason) : nullptr;
  }

  const char* StopReason() const {
    if (finish()->reason == FinishReason::kLength) return "max_tokens";
    if (finish()->reason == FinishReason::kAbort) return "pause_turn";  // It can be continued.
    if (stop_sequence() != nullptr) return "stop_sequence";
    return calls_complete() ? "tool_use" : "end_turn";
  }

  void WriteStop(JsonWriter& json) const {
    json.Key("stop_reason");
    finish() ? json.String(StopReason()) : json.Null();
    json.Key("stop_sequence");
    stop_sequence() != nullptr ? json.String(*stop_sequence()) : json.Null();
  }

  // Here the input tokens are only those that were neither read from the cache nor written to it.
  void WriteUsage(JsonWriter& json) const {
    const bool detailed = context().options.enable_prompt_tokens_details;
    const std::int64_t of_cache = usage().cached_tokens + usage().created_cache_tokens;
    json.Key("input_tokens").Int(usage().prompt_tokens - (detailed ? of_cache : 0));
    json.Key("output_tokens").Int(usage().completion_tokens);
    if (!detailed) return;
    json.Key("cache_read_input_tokens").Int(usage().cached_tokens);
    json.Key("cache_creation_input_tokens").Int(usage().created_cache_tokens);
  }

  std::string id_;
};

}  // namespace

std::unique_ptr<ReplyFormat> MakeMessagesFormat(const Field& body, std::string_view request_id,
                                                const PreparedChat& chat,
                                                const ApiContext& context) {
  return std::make_unique<MessagesFormat>(body, request_id, chat, context);
}

}  // namespace lockstep
