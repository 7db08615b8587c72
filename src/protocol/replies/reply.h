#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/request.h"
#include "protocol/api_error.h"
#include "protocol/parsers/output_reader.h"
#include "protocol/replies/reply_text.h"

namespace lockstep {

// The reason as `finish_reason` spells it.
const char* NameOf(FinishReason reason);

// Appends `next` to `sum`, as if both had come in one update.
void Accumulate(Update next, Update& sum);

// What one choice has gained. A stream shows each of these; a whole reply shows their sums.
struct ChoiceDelta {
  int index = 0;
  bool first = false;  // Nothing of this choice came before.
  Update update;
  // These are set if the reply is parsed. The last two cover all of the choice so far.
  std::vector<MessagePiece> pieces;
  int reasoning_tokens = 0;
  bool calls_complete = false;

  // Whether any of `pieces` is content.
  bool has_content() const;
};

// Totals over choices. A prompt counts once, however many choices continue it.
struct ReplyUsage {
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;
  std::int64_t created_cache_tokens = 0;
  std::int64_t completion_tokens = 0;
  std::int64_t reasoning_tokens = 0;
  std::int64_t accepted_draft_tokens = 0;
  std::int64_t rejected_draft_tokens = 0;

  void Add(const ChoiceDelta& choice, bool with_prompt);
};

// How a route spells its reply: all that differs between one API and another. The texts borrow
// from the format and from the deltas, and are taken before the next delta comes.
class ReplyFormat {
 public:
  virtual ~ReplyFormat() = default;

  // Sees each update as it comes, before it is joined with others into a delta.
  virtual void Observe(const Update& /*update*/) {}

  virtual ReplyText Whole(std::span<const ChoiceDelta> choices, const ReplyUsage& usage) = 0;

  // Each returns server-sent events. A stream is any deltas, and then its end or an error.
  virtual ReplyText StreamDelta(const ChoiceDelta& delta) = 0;
  virtual ReplyText StreamEnd(const ReplyUsage& usage) = 0;
  virtual ReplyText StreamError(const ApiError& error) = 0;

  // About how much memory the format needs for what it keeps of the request.
  virtual std::int64_t request_bytes() const { return 0; }
  // Whether the format keeps what it has streamed, to repeat it at the end.
  virtual bool keeps_output() const { return false; }
};

// Builds one reply from the engine's updates. One thread at a time.
class ReplyBuilder {
 public:
  // Each `n` consecutive choices share a prompt.
  ReplyBuilder(std::unique_ptr<ReplyFormat> format, int choices, int n, bool streamed);

  // Has each choice's text parsed into pieces. Call it before Add. Borrows the vocabulary.
  void Parse(const OutputSyntax& syntax, const Vocabulary& vocabulary, bool skip_special_tokens);
  // The same for the choices of one prompt. Call it for every prompt, or for none.
  void Parse(int prompt, const OutputSyntax& syntax, const Vocabulary& vocabulary,
             bool skip_special_tokens);

  // Each event of a choice but its first and its last waits for this many tokens.
  void set_stream_interval(int tokens) { stream_interval_ = tokens; }

  // Returns the text that can be sent: events, or with the last update the whole body. It must be
  // taken before the next call. If `update` reports an error, those are the events of all that came
  // before it, and the reply is never complete.
  ReplyText Add(int choice, Update update);

  // The events that end a stream early.
  ReplyText Fail(const ApiError& error) { return format_->StreamError(error); }

  // About how much memory the reply needs for the request, and for the updates that it holds.
  std::int64_t request_bytes() const { return format_->request_bytes(); }
  std::int64_t output_bytes() const { return output_bytes_; }

  bool streamed() const { return streamed_; }
  bool complete() const { return unfinished_ == 0; }
  int n() const { return n_; }
  int longest_choice() const { return longest_choice_; }  // In tokens, of the finished ones.

 private:
  std::unique_ptr<ReplyFormat> format_;
  int n_;
  bool streamed_;
  int stream_interval_ = 1;
  int unfinished_;
  int longest_choice_ = 0;
  std::vector<ChoiceDelta> unsent_;                     // By choice.
  std::vector<std::unique_ptr<OutputReader>> readers_;  // By choice, if the reply is parsed.
  ChoiceDelta sent_;                                    // The latest text borrows from it.
  std::int64_t output_bytes_ = 0;
  ReplyUsage usage_;
};

}  // namespace lockstep
