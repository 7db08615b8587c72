#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/request.h"
#include "protocol/api_context.h"
#include "protocol/generation.h"
#include "protocol/openai/openai_format.h"
#include "protocol/replies/reply.h"
#include "protocol/requests/field.h"

// A resumable /v1/completions: its chunks of input, and the one stream of its segments.
namespace lockstep {

// What a chunk says about the events of its segment.
struct SegmentStyle {
  OpenAiReplyOptions options;
  GenerationSpec spec;  // Only what a reply shows.
};

struct InputChunk {
  Request request;
  GrammarStarter start_grammar;  // May be empty.
  SegmentStyle style;

  // About how much memory it takes until its segment has ended.
  std::int64_t bytes() const {
    return BytesOf(request) + std::ssize(std::as_bytes(std::span(request.prompt.tokens)));
  }

  // Gives the request its grammar, if there is one. Call it before the chunk is submitted.
  void Constrain() {
    if (start_grammar) request.grammar = start_grammar();
  }
};

struct InputMessage {
  std::optional<InputChunk> chunk;
  bool final = false;  // No input follows.
};

bool IsResumable(const Field& body);

// A later chunk with the options of `spec`. Its length is not judged: the engine alone knows the
// room that the context leaves. Throws RequestError.
Request MakeChunk(GenerationSpec spec, std::vector<TokenId> tokens, const ApiContext& context);

// Reads the chunks of one request. A chunk has the fields of the opening call, except those that it
// gives itself. Immutable, so any thread may use it. All of it throws RequestError.
class InputReader {
 public:
  // Reads the opening call into `first`. Borrows the context.
  InputReader(const Field& body, std::string_view request_id, const ApiContext& context,
              InputChunk& first);

  // POST {Location}/input.
  InputMessage Read(const Field& body) const;

  // About how much memory the fields of the opening call take.
  std::int64_t bytes() const;

 private:
  const ApiContext& context_;
  std::string id_;
  std::int64_t created_ = 0;
  std::shared_ptr<const Json> inherited_;
};

// Builds the events of a resumable request. One thread at a time.
class SegmentedReply {
 public:
  explicit SegmentedReply(const ApiContext& context) : context_(context) {}

  // Whether the next update begins a segment, so that Begin must come first.
  bool between_segments() const { return !segment_ || segment_->complete(); }
  void Begin(SegmentStyle style);

  // Each returns server-sent events, and needs a segment to have begun. Add works as
  // ReplyBuilder::Add. The usage at the end is the sum of the segments'.
  ReplyText Add(Update update);
  ReplyText End() { return format_->StreamEnd(usage_); }
  ReplyText Fail(const ApiError& error) { return format_->StreamError(error); }

  std::int64_t output_bytes() const { return segment_ ? segment_->output_bytes() : 0; }

 private:
  const ApiContext& context_;
  // These two belong to the latest segment.
  std::unique_ptr<ReplyFormat> format_;
  std::optional<ReplyBuilder> segment_;
  int begun_ = 0;
  ReplyUsage usage_;
};

}  // namespace lockstep
