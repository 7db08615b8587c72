#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "protocol/api_context.h"
#include "protocol/generation.h"
#include "protocol/openai/logprobs.h"
#include "protocol/replies/json_writer.h"
#include "protocol/replies/reply.h"
#include "protocol/replies/request_metrics.h"
#include "protocol/requests/field.h"

namespace lockstep {

// What a request says about its reply.
struct OpenAiReplyOptions {
  std::string id;
  std::int64_t created = 0;
  bool stream = false;
  bool include_usage = false;
  bool continuous_usage = false;
  bool echo = false;
  bool return_prompt_ids = false;
  bool return_output_ids = false;
  bool return_weight_versions = false;
  bool tokens_as_ids = false;
  std::optional<int> logprobs;
  std::optional<int> prompt_logprobs;
  std::optional<int> segment;  // Of a resumable request.
};

// Reads the id, the streaming options and `return_token_ids`. Throws RequestError.
OpenAiReplyOptions ReadEnvelopeOptions(const Field& body, std::string_view id_prefix,
                                       std::string_view request_id, const ApiContext& context);

// Reads all but `logprobs`, which each route spells in its own way. Throws RequestError.
OpenAiReplyOptions ReadReplyOptions(const Field& body, std::string_view id_prefix,
                                    std::string_view request_id, const ApiContext& context);

// Throws a RequestError if `field` would repeat too many `bytes` of prompts, over all choices.
void CheckEchoSize(std::int64_t bytes, const char* field = "echo");

// What replies with `choices` have in common: the envelope, usage, framing, and how a choice ends.
class OpenAiFormat : public ReplyFormat {
 public:
  void Observe(const Update& update) override;
  ReplyText Whole(std::span<const ChoiceDelta> choices, const ReplyUsage& usage) override;
  ReplyText StreamDelta(const ChoiceDelta& delta) override;
  ReplyText StreamEnd(const ReplyUsage& usage) override;
  ReplyText StreamError(const ApiError& error) override;
  std::int64_t request_bytes() const override;

 protected:
  // `object` is the name that a reply, or each of its events, gives itself.
  OpenAiFormat(const char* object, OpenAiReplyOptions options, GenerationSpec spec,
               const ApiContext& context);

  // Writes a choice's text and log-probabilities. Called once for each delta, in order.
  virtual void WriteContent(const ChoiceDelta& delta, JsonWriter& json) = 0;

  // Whether a delta has text for the client, as opposed to reasoning or a call.
  virtual bool HasContent(const ChoiceDelta& delta) const = 0;

  // The `finish_reason` of a choice that has ended.
  virtual const char* FinishName(const ChoiceDelta& delta) const {
    return NameOf(delta.update.finish->reason);
  }

  // Writes the route's own top-level members of a reply, or of each event.
  virtual void WriteHeading(JsonWriter& /*json*/) const {}

  // Writes the top-level members that only a whole reply or a first event has.
  virtual void WriteOpening(const ChoiceDelta& /*first*/, JsonWriter& /*json*/) const {}

  // Writes `prompt_token_ids` and `prompt_logprobs`, null unless asked for and due.
  void WritePromptData(const ChoiceDelta& delta, JsonWriter& json) const;

  const OpenAiReplyOptions& options() const { return options_; }
  const GenerationSpec& spec() const { return spec_; }
  const LogprobWriter& logprob_writer() const { return logprob_writer_; }
  int PromptIndex(int choice) const { return choice / spec_.n; }
  std::span<const TokenId> Prompt(int choice) const { return spec_.prompts[PromptIndex(choice)]; }

 private:
  ReplyText Envelope(std::span<const ChoiceDelta> choices, const ReplyUsage* usage);
  void WriteChoice(const ChoiceDelta& delta, JsonWriter& json);
  void WriteMetrics(JsonWriter& json) const;
  void WriteUsage(const ReplyUsage& usage, JsonWriter& json) const;

  const char* object_;
  OpenAiReplyOptions options_;
  GenerationSpec spec_;
  const ApiContext& context_;
  LogprobWriter logprob_writer_;
  RequestMetrics metrics_;
  bool measured_;  // Metrics describe one sequence, so a reply with several has none.
  bool opened_ = false;
};

}  // namespace lockstep
