#include "protocol/block_format.h"

#include "protocol/request_id.h"

namespace lockstep {

BlockFormat::BlockFormat(const Field& body, const ChatRequest& request, const ApiContext& context)
    : context_(context),
      seed_(request.spec.options.sampling.seed),
      return_token_ids_(body["return_token_ids"].Bool().value_or(false)),
      keeps_tokens_(return_token_ids_ || request.spec.options.logprobs) {
  if (return_token_ids_) prompt_ = request.spec.prompts.front();
}

std::string BlockFormat::Whole(std::span<const ChoiceDelta> choices, const ReplyUsage& usage) {
  Absorb(choices.front(), /*stream=*/false);
  usage_ = usage;
  return Body();
}

std::string BlockFormat::StreamDelta(const ChoiceDelta& delta) {
  std::string events;
  if (delta.first) {
    usage_.prompt_tokens = delta.update.usage.prompt_tokens;
    usage_.cached_tokens = delta.update.usage.cached_tokens;
    events = Started();
  }
  return events + Absorb(delta, /*stream=*/true);
}

std::string BlockFormat::StreamEnd(const ReplyUsage& usage) {
  usage_ = usage;
  return Ended();
}

std::string BlockFormat::Absorb(const ChoiceDelta& delta, bool stream) {
  std::string events;
  const auto close = [&](Block::State state) {
    if (blocks_.empty()) return;
    blocks_.back().state = state;
    if (stream) events += Closed();
  };
  const Update& update = delta.update;
  if (keeps_tokens_) tokens_.insert(tokens_.end(), update.tokens.begin(), update.tokens.end());
  for (const MessagePiece& piece : delta.pieces) {
    if (piece.text.empty()) continue;
    const bool is_name = piece.part == Part::kCallName;
    const Part kind = piece.part == Part::kArguments ? Part::kCallName : piece.part;
    if (is_name || blocks_.empty() || blocks_.back().kind != kind) {
      close(Block::State::kComplete);
      blocks_.push_back({.kind = kind, .id = MakeRequestId(""), .name = is_name ? piece.text : ""});
      if (stream) events += Opened();
    }
    if (is_name) continue;
    blocks_.back().text += piece.text;
    if (stream) events += Grew(piece.text);
  }
  if (update.finish) {
    finish_ = update.finish;
    calls_complete_ = delta.calls_complete;
    const bool in_call = !blocks_.empty() && blocks_.back().kind == Part::kCallName;
    const bool whole = in_call ? calls_complete_ : finish_->reason == FinishReason::kStop;
    close(whole ? Block::State::kComplete : Block::State::kCutOff);
  }
  return events;
}

std::string BlockFormat::Event(std::string_view type, const Members& members) {
  const std::string data = WriteObject([&](JsonWriter& json) {
    json.Key("type").String(type);
    members(json);
  });
  return fmt::format("event: {}\ndata: {}\n\n", type, data);
}

void BlockFormat::WriteProvenance(JsonWriter& json) const {
  json.Key("seed").Int(static_cast<std::int64_t>(seed_));
  json.Key("system_fingerprint").String(context_.fingerprint);
}

void BlockFormat::WriteTokenIds(JsonWriter& json) const {
  if (!return_token_ids_) return;
  json.Key("prompt_token_ids").Tokens(prompt_);
  json.Key("token_ids").Array([&] {
    for (const TokenRecord& record : tokens_) json.Int(ToIndex(record.token));
  });
}

}  // namespace lockstep
