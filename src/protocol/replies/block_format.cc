#include "protocol/replies/block_format.h"

#include <utility>

#include "protocol/replies/request_id.h"

namespace lockstep {

BlockFormat::BlockFormat(const Field& body, const PreparedChat& chat, const ApiContext& context,
                         bool keeps_tokens)
    : context_(context),
      seed_(chat.spec.options.sampling.seed),
      return_token_ids_(body["return_token_ids"].Bool().value_or(false)),
      hides_output_ids_(chat.rules.hides_reasoning()),
      keeps_tokens_(keeps_tokens || return_token_ids_ || chat.spec.options.logprobs),
      metrics_(context) {
  if (keeps_tokens || return_token_ids_) prompt_ = chat.spec.prompts.front();
}

ReplyText BlockFormat::Whole(std::span<const ChoiceDelta> choices, const ReplyUsage& usage) {
  Absorb(choices.front(), /*stream=*/false);
  usage_ = usage;
  return Body();
}

ReplyText BlockFormat::StreamDelta(const ChoiceDelta& delta) {
  if (delta.has_content()) metrics_.ObserveContent();
  ReplyText events;
  if (delta.first) {
    usage_.prompt_tokens = delta.update.usage.prompt_tokens;
    usage_.cached_tokens = delta.update.usage.cached_tokens;
    usage_.created_cache_tokens = delta.update.usage.created_cache_tokens;
    events = Started();
  }
  return std::move(events) + Absorb(delta, /*stream=*/true);
}

ReplyText BlockFormat::StreamEnd(const ReplyUsage& usage) {
  usage_ = usage;
  return Ended();
}

ReplyText BlockFormat::Absorb(const ChoiceDelta& delta, bool stream) {
  ReplyText events;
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

ReplyText BlockFormat::Event(std::string_view type, const Members& members) {
  ReplyText data = ReplyText::Object([&](JsonWriter& json) {
    json.Key("type").String(type);
    members(json);
  });
  return fmt::format("event: {}\ndata: ", type) + std::move(data) + ReplyText("\n\n");
}

void BlockFormat::WriteProvenance(JsonWriter& json) const {
  json.Key("seed").Int(static_cast<std::int64_t>(seed_));
  json.Key("system_fingerprint");
  context_.options.hide_fingerprint ? json.Null() : json.String(context_.fingerprint);
}

void BlockFormat::WriteTokenIds(JsonWriter& json) const {
  if (!return_token_ids_) return;
  json.Key("prompt_token_ids").Tokens(prompt_);
  if (hides_output_ids_) return;
  json.Key("token_ids").Array([&] {
    for (const TokenRecord& record : tokens_) json.Int(ToIndex(record.token));
  });
}

}  // namespace lockstep
