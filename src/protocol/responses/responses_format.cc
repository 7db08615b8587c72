#include "protocol/responses/responses_format.h"

#include <algorithm>
#include <ctime>
#include <optional>
#include <utility>

#include "protocol/chat/custom_tools.h"
#include "protocol/openai/logprobs.h"
#include "protocol/replies/block_format.h"
#include "protocol/responses/background_response.h"
#include "protocol/responses/response_messages.h"

namespace lockstep {
namespace {

// How each kind of output item is spelt.
struct ItemSpelling {
  const char* type;
  const char* id_prefix;
  const char* events;  // The stem of the names of its `delta` and `done` events, if it has any.
  const char* key;     // Of its text.
  const char* part;    // The type of its one part. A call has none.
};

constexpr ItemSpelling kMessage{"message", "msg_", "output_text", "text", "output_text"};
constexpr ItemSpelling kReasoning{"reasoning", "rs_", "reasoning_text", "text", "reasoning_text"};
constexpr ItemSpelling kCall{"function_call", "fc_", "function_call_arguments", "arguments"};
constexpr ItemSpelling kSearchCall{"tool_search_call", "tsc_", nullptr, "arguments"};
constexpr ItemSpelling kCustomCall{"custom_tool_call", "ctc_", "custom_tool_call_input", "input"};

const char* StatusOf(const Block& block) {
  if (block.state == Block::State::kOpen) return "in_progress";
  return block.state == Block::State::kComplete ? "completed" : "incomplete";
}

// The arguments of a search are an object, unless the model has broken them.
void WriteSearchArguments(const Block& call, JsonWriter& json) {
  try {
    json.Raw(call.text.empty() ? "{}" : Field(*ParseBody(call.text)).Dump());
  } catch (const Error&) {
    json.String(call.text);
  }
}

void WriteFailure(const ApiError& failure, JsonWriter& json) {
  json.Key("code").String(failure.status < 500 ? "invalid_prompt" : "server_error");
  json.Key("message").String(failure.message);
}

class ResponsesFormat final : public BlockFormat {
 public:
  ResponsesFormat(const Field& body, ResponseSettings settings, const PreparedChat& chat,
                  const ApiContext& context)
      : BlockFormat(body, chat, context, /*keeps_tokens=*/settings.shows_messages),
        settings_(std::move(settings)),
        temperature_(chat.spec.options.sampling.temperature),
        top_p_(chat.spec.options.sampling.top_p),
        top_logprobs_(chat.rules.hides_reasoning() ? std::nullopt : chat.spec.options.logprobs),
        message_is_last_(settings_.tools.empty() && !context.dialect.separate_messages()),
        logprob_writer_(context.vocabulary, context.options.return_tokens_as_token_ids),
        created_(std::time(nullptr)) {
    if (!settings_.background) return;
    settings_.background->Describe(
        ReplyText::Object([&](JsonWriter& json) { WriteResponse(json); }).TakeAll());
    sequence_number_ = 1;
  }

  // OpenAI's client raises on the first event, and Codex reads the second.
  ReplyText StreamError(const ApiError& error) override {
    failure_ = error;
    ReplyText event = Numbered("error", [&](JsonWriter& json) {
      WriteFailure(error, json);
      json.Key("param").Null();
      json.Key("error").Object([&] { WriteFailure(error, json); });
    });
    return std::move(event) + Snapshot("response.failed");
  }

  std::int64_t request_bytes() const override {
    constexpr std::int64_t kToolBytes = 256;
    std::int64_t bytes =
        BlockFormat::request_bytes() + Measure(settings_.record.messages).memory_bytes +
        std::ssize(settings_.record.configuration) + Count(settings_.tools) * kToolBytes;
    for (const auto& [name, value] : settings_.echoed) bytes += std::ssize(value);
    return bytes;
  }

 private:
  // A background response was announced when it was queued.
  ReplyText Started() override {
    ReplyText created = settings_.background ? ReplyText() : Snapshot("response.created");
    return std::move(created) + Snapshot("response.in_progress");
  }

  ReplyText Opened() override {
    ReplyText added = ItemEvent("response.output_item.added");
    return std::move(added) + PartEvent("added");
  }

  // A custom tool's text is inside the arguments, so it comes whole when they have ended.
  ReplyText Grew(std::string_view text) override {
    return &SpellingOf(blocks().back()) == &kCustomCall ? ReplyText()
                                                        : TextEvent(text, /*done=*/false);
  }

  ReplyText Closed() override {
    const Block& block = blocks().back();
    const std::string text = TextOf(block);
    ReplyText events;
    if (&SpellingOf(block) == &kCustomCall) events = TextEvent(text, /*done=*/false);
    if (block.kind == Part::kContent && finish() && !UnsentScores(block).empty()) {
      events += TextEvent("", /*done=*/false);  // For the scores that came without text.
    }
    events += TextEvent(text, /*done=*/true);
    events += PartEvent("done");
    return std::move(events) + ItemEvent("response.output_item.done");
  }

  ReplyText Ended() override {
    return Snapshot(Status() == "completed" ? "response.completed" : "response.incomplete");
  }

  // A response is stored before its client can know that it has ended.
  ReplyText Body() override {
    if (finish() && !FitsTheStore()) settings_.store = nullptr;  // The body then says so.
    ReplyText body = ReplyText::Object([&](JsonWriter& json) {
      WriteResponseState(Status(), failure_ ? &*failure_ : nullptr, json);
      WriteResponse(json);
    });
    const bool kept = settings_.background ? finish() || failure_ : finish() && settings_.store;
    if (!kept) return body;
    std::string text = body.TakeAll();
    if (settings_.background) {
      settings_.background->SetResult(text);
    } else {
      settings_.record.body = text;
      std::exchange(settings_.store, nullptr)->Put(std::move(settings_.record));
    }
    return text;
  }

  bool FitsTheStore() const {
    return std::ssize(tokens()) * (top_logprobs_.value_or(-1) + 1) <= kMostStoredLogprobs;
  }

  ReplyText Numbered(std::string_view type, const Members& members) {
    return Event(type, [&](JsonWriter& json) {
      json.Key("sequence_number").Int(sequence_number_++);
      members(json);
    });
  }

  ReplyText Snapshot(const char* type) {
    return Numbered(type, [&](JsonWriter& json) { json.Key("response").Insert(Body()); });
  }

  ReplyText ItemEvent(const char* type) {
    return Numbered(type, [&](JsonWriter& json) {
      json.Key("output_index").Int(Count(blocks()) - 1);
      json.Key("item").Object([&] { WriteItem(blocks().back(), json); });
    });
  }

  // An event about what is inside the last item.
  ReplyText InnerEvent(const char* stem, const char* stage, const Members& members) {
    const Block& block = blocks().back();
    const ItemSpelling& spelling = SpellingOf(block);
    return Numbered(fmt::format("response.{}.{}", stem, stage), [&](JsonWriter& json) {
      json.Key("item_id").String(spelling.id_prefix + block.id);
      json.Key("output_index").Int(Count(blocks()) - 1);
      if (spelling.part != nullptr) json.Key("content_index").Int(0);
      members(json);
    });
  }

  ReplyText PartEvent(const char* stage) {
    if (SpellingOf(blocks().back()).part == nullptr) return {};
    return InnerEvent("content_part", stage, [&](JsonWriter& json) {
      json.Key("part").Object([&] { WritePart(blocks().back(), json); });
    });
  }

  ReplyText TextEvent(std::string_view text, bool done) {
    const Block& block = blocks().back();
    const ItemSpelling& spelling = SpellingOf(block);
    if (spelling.events == nullptr) return {};
    return InnerEvent(spelling.events, done ? "done" : "delta", [&](JsonWriter& json) {
      json.Key(done ? spelling.key : "delta").String(text);
      if (&spelling == &kCall && done) json.Key("name").String(ToolOf(block).name);
      if (&spelling != &kMessage) return;
      const auto scores = done ? ScoresOf(block) : UnsentScores(block);
      WriteLogprobs(scores, json);
      if (!done) scored_ += scores.size();
    });
  }

  // A model can name a function that it was not given.
  ClientTool ToolOf(const Block& call) const {
    const auto found = settings_.tools.find(call.name);
    return found == settings_.tools.end() ? ClientTool{.name = call.name} : found->second;
  }

  const ItemSpelling& SpellingOf(const Block& block) const {
    if (block.kind == Part::kContent) return kMessage;
    if (block.kind == Part::kReasoning) return kReasoning;
    const ClientTool::Kind kind = ToolOf(block).kind;
    if (kind == ClientTool::Kind::kSearch) return kSearchCall;
    return kind == ClientTool::Kind::kCustom ? kCustomCall : kCall;
  }

  std::string TextOf(const Block& block) const {
    return &SpellingOf(block) == &kCustomCall ? CustomInput(block.text) : block.text;
  }

  // Another item can close a message within a step, and which tokens had come by then depends on
  // the drafts. So where one may follow, the scores wait for the end.
  std::span<const TokenRecord> UnsentScores(const Block& message) const {
    return top_logprobs_ && message_is_last_ ? tokens().subspan(scored_) : ScoresOf(message);
  }

  // As in chat, the scores are those of all tokens. The first message has them, once all are known.
  std::span<const TokenRecord> ScoresOf(const Block& message) const {
    if (!top_logprobs_ || !finish()) return {};
    const bool first = &message == &*std::ranges::find(blocks(), Part::kContent, &Block::kind);
    return first ? tokens() : std::span<const TokenRecord>();
  }

  void WriteLogprobs(std::span<const TokenRecord> scored, JsonWriter& json) const {
    json.Key("logprobs");
    top_logprobs_ ? logprob_writer_.WriteChat(scored, *top_logprobs_, json) : json.Raw("[]");
  }

  void WritePart(const Block& block, JsonWriter& json) const {
    json.Key("type").String(SpellingOf(block).part);
    json.Key("text").String(block.text);
    if (block.kind != Part::kContent) return;
    json.Key("annotations").Raw("[]");
    WriteLogprobs(ScoresOf(block), json);
  }

  void WriteItem(const Block& block, JsonWriter& json) const {
    const ItemSpelling& spelling = SpellingOf(block);
    json.Key("id").String(spelling.id_prefix + block.id);
    json.Key("type").String(spelling.type);
    json.Key("status").String(StatusOf(block));
    if (spelling.part == nullptr) {
      const ClientTool tool = ToolOf(block);
      json.Key("call_id").String("call_" + block.id);
      if (&spelling == &kSearchCall) {
        json.Key("execution").String("client");
        return WriteSearchArguments(block, json.Key(spelling.key));
      }
      json.Key("name").String(tool.name);
      if (!tool.space.empty()) json.Key("namespace").String(tool.space);
      return json.Key(spelling.key).String(TextOf(block));
    }
    &spelling == &kMessage ? json.Key("role").String("assistant") : json.Key("summary").Raw("[]");
    json.Key("content").Array([&] {
      if (!block.text.empty()) json.Object([&] { WritePart(block, json); });
    });
  }

  std::string_view Status() const {
    if (failure_) return "failed";
    if (!finish()) return "in_progress";
    if (finish()->reason == FinishReason::kAbort) return "cancelled";
    return finish()->reason == FinishReason::kLength ? "incomplete" : "completed";
  }

  void WriteUsage(JsonWriter& json) const {
    json.Key("input_tokens").Int(usage().prompt_tokens);
    json.Key("input_tokens_details").Object([&] {
      json.Key("cached_tokens").Int(usage().cached_tokens);
      json.Key("cache_write_tokens").Int(usage().created_cache_tokens);
    });
    json.Key("output_tokens").Int(usage().completion_tokens);
    json.Key("output_tokens_details").Object([&] {
      json.Key("reasoning_tokens").Int(usage().reasoning_tokens);
      json.Key("accepted_prediction_tokens").Int(usage().accepted_draft_tokens);
      json.Key("rejected_prediction_tokens").Int(usage().rejected_draft_tokens);
    });
    json.Key("total_tokens").Int(usage().prompt_tokens + usage().completion_tokens);
  }

  // All members but those of WriteResponseState.
  void WriteResponse(JsonWriter& json) const {
    json.Key("id").String(settings_.id);
    json.Key("object").String("response");
    json.Key("created_at").Int(created_);
    json.Key("model").String(context().options.model_names.front());
    json.Key("incomplete_details");
    Status() == "incomplete" ? json.Raw(R"({"reason":"max_output_tokens"})") : json.Null();
    json.Key("output").Array([&] {
      for (const Block& block : blocks()) json.Object([&] { WriteItem(block, json); });
    });
    json.Key("usage");
    finish() ? json.Object([&] { WriteUsage(json); }) : json.Null();
    for (const auto& [name, value] : settings_.echoed) json.Key(name).Raw(value);
    json.Key("temperature").Raw(fmt::format("{}", temperature_));
    json.Key("top_p").Raw(fmt::format("{}", top_p_));
    json.Key("store").Bool(settings_.store || settings_.background);
    WriteProvenance(json);
    if (!finish()) return;
    WriteTokenIds(json);
    WriteMetrics(json);
    if (settings_.shows_messages) WriteResponseMessages(prompt(), tokens(), context(), json);
  }

  ResponseSettings settings_;
  float temperature_;
  float top_p_;
  std::optional<int> top_logprobs_;
  bool message_is_last_;  // Neither a call nor more reasoning can follow a message.
  LogprobWriter logprob_writer_;
  std::int64_t created_;

  std::int64_t sequence_number_ = 0;
  std::size_t scored_ = 0;  // Tokens whose scores have been in a delta.
  std::optional<ApiError> failure_;
};

}  // namespace

void WriteResponseState(std::string_view status, const ApiError* failure, JsonWriter& json) {
  json.Key("status").String(status);
  json.Key("error");
  failure != nullptr ? json.Object([&] { WriteFailure(*failure, json); }) : json.Null();
}

std::unique_ptr<ReplyFormat> MakeResponsesFormat(const Field& body, ResponseSettings settings,
                                                 const PreparedChat& chat,
                                                 const ApiContext& context) {
  return std::make_unique<ResponsesFormat>(body, std::move(settings), chat, context);
}

}  // namespace lockstep
