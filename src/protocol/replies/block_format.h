#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/chat/chat_request.h"
#include "protocol/replies/json_writer.h"
#include "protocol/replies/reply.h"
#include "protocol/replies/request_metrics.h"
#include "protocol/requests/field.h"

namespace lockstep {

// A stretch of reasoning, a stretch of content, or one call.
struct Block {
  enum class State { kOpen, kComplete, kCutOff };

  Part kind = Part::kContent;  // kReasoning, kContent or kCallName.
  std::string id;              // Random, and without a prefix.
  std::string name;            // The function, if the block is a call.
  std::string text;            // The arguments, if the block is a call.
  State state = State::kOpen;
};

// The reply of an API that has one choice and lists its blocks in order. A stream opens, grows and
// closes one block at a time, in events that have names. The blocks do not depend on how the output
// was cut into steps.
class BlockFormat : public ReplyFormat {
 public:
  void Observe(const Update& update) final { metrics_.Observe(update); }
  ReplyText Whole(std::span<const ChoiceDelta> choices, const ReplyUsage& usage) final;
  ReplyText StreamDelta(const ChoiceDelta& delta) final;
  ReplyText StreamEnd(const ReplyUsage& usage) final;
  std::int64_t request_bytes() const override {
    return std::ssize(std::as_bytes(std::span(prompt_)));
  }
  bool keeps_output() const final { return true; }

 protected:
  using Members = std::function<void(JsonWriter&)>;

  // Reads `return_token_ids` from `body`. With `keeps_tokens`, prompt() and tokens() are
  // kept whatever the request says. Throws RequestError.
  BlockFormat(const Field& body, const PreparedChat& chat, const ApiContext& context,
              bool keeps_tokens = false);

  // Each returns a stream's events. All but the first and the last concern the last block.
  virtual ReplyText Started() = 0;
  virtual ReplyText Opened() = 0;
  virtual ReplyText Grew(std::string_view text) = 0;
  virtual ReplyText Closed() = 0;
  virtual ReplyText Ended() = 0;

  // The reply as it stands.
  virtual ReplyText Body() = 0;

  // An event whose data is an object with that `type`, and `members`.
  static ReplyText Event(std::string_view type, const Members& members);

  // `seed` and `system_fingerprint`.
  void WriteProvenance(JsonWriter& json) const;
  // `prompt_token_ids` and `token_ids`, if they were asked for. Hidden reasoning leaves out the
  // latter.
  void WriteTokenIds(JsonWriter& json) const;
  // `metrics`, if the flags ask for them. They are complete once the reply has finished.
  void WriteMetrics(JsonWriter& json) const {
    metrics_.Write(RequestMetrics::Unknowns::kNull, json);
  }

  const ApiContext& context() const { return context_; }
  const std::vector<Block>& blocks() const { return blocks_; }
  // These two are kept only if they are shown.
  std::span<const TokenId> prompt() const { return prompt_; }
  std::span<const TokenRecord> tokens() const { return tokens_; }
  const ReplyUsage& usage() const { return usage_; }
  const std::optional<Finish>& finish() const { return finish_; }
  bool calls_complete() const { return calls_complete_; }

 private:
  ReplyText Absorb(const ChoiceDelta& delta, bool stream);

  const ApiContext& context_;
  std::uint64_t seed_;
  bool return_token_ids_;
  bool hides_output_ids_;
  bool keeps_tokens_;
  std::vector<TokenId> prompt_;
  RequestMetrics metrics_;

  std::vector<Block> blocks_;
  std::vector<TokenRecord> tokens_;
  ReplyUsage usage_;
  std::optional<Finish> finish_;
  bool calls_complete_ = false;
};

}  // namespace lockstep
