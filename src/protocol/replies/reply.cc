#include "protocol/replies/reply.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

namespace lockstep {

void Accumulate(Update next, Update& sum) {
  std::ranges::move(next.prompt_scores, std::back_inserter(sum.prompt_scores));
  std::ranges::move(next.tokens, std::back_inserter(sum.tokens));
  sum.text += next.text;
  sum.usage = next.usage;
  sum.timing = next.timing;
  sum.finish = std::move(next.finish);
}

const char* NameOf(FinishReason reason) {
  constexpr std::array kNames{"stop", "length", "abort", "error", "repetition"};
  return kNames.at(ToIndex(reason));
}

bool ChoiceDelta::has_content() const {
  return std::ranges::any_of(pieces, [](const MessagePiece& piece) {
    return piece.part == Part::kContent && !piece.text.empty();
  });
}

void ReplyUsage::Add(const ChoiceDelta& choice, bool with_prompt) {
  const Usage& usage = choice.update.usage;
  if (with_prompt) {
    prompt_tokens += usage.prompt_tokens;
    cached_tokens += usage.cached_tokens;
    created_cache_tokens += usage.created_cache_tokens;
  }
  completion_tokens += usage.completion_tokens;
  reasoning_tokens += choice.reasoning_tokens;
  accepted_draft_tokens += usage.accepted_draft_tokens;
  rejected_draft_tokens += usage.rejected_draft_tokens;
}

ReplyBuilder::ReplyBuilder(std::unique_ptr<ReplyFormat> format, int choices, int n, bool streamed)
    : format_(std::move(format)), n_(n), streamed_(streamed), unfinished_(choices) {
  for (int i = 0; i < choices; ++i) unsent_.push_back({.index = i, .first = true});
}

void ReplyBuilder::Parse(const OutputSyntax& syntax, const Vocabulary& vocabulary,
                         bool skip_special_tokens) {
  for (int prompt = 0; prompt < Count(unsent_) / n_; ++prompt) {
    Parse(prompt, syntax, vocabulary, skip_special_tokens);
  }
}

void ReplyBuilder::Parse(int prompt, const OutputSyntax& syntax, const Vocabulary& vocabulary,
                         bool skip_special_tokens) {
  readers_.resize(unsent_.size());
  for (auto& reader : std::span(readers_).subspan(prompt * n_, n_)) {
    reader = std::make_unique<OutputReader>(syntax, vocabulary, skip_special_tokens);
  }
}

ReplyText ReplyBuilder::Add(int choice, Update update) {
  if (!format_->keeps_output()) output_bytes_ -= BytesOf(sent_.update);
  sent_ = {};
  output_bytes_ += BytesOf(update);
  format_->Observe(update);
  ChoiceDelta& delta = unsent_[choice];
  // What preceded a failure is sent, since it is drafts that decide whether it shared its step.
  const bool failed = update.finish && update.finish->reason == FinishReason::kError;
  if (failed) update.finish.reset();
  Accumulate(std::move(update), delta.update);
  const bool due = failed ? !delta.update.tokens.empty() || !delta.update.text.empty()
                          : delta.first || Count(delta.update.tokens) >= stream_interval_;
  if (!(streamed_ && due) && !delta.update.finish) return {};
  if (!readers_.empty()) {
    OutputReader& reader = *readers_[choice];
    delta.pieces = reader.Read(delta.update);
    delta.reasoning_tokens = reader.reasoning_tokens();
    delta.calls_complete = reader.calls_complete();
  }
  if (delta.update.finish) {
    --unfinished_;
    usage_.Add(delta, choice % n_ == 0);
    longest_choice_ = std::max(longest_choice_, delta.update.usage.completion_tokens);
  }
  if (!streamed_) return complete() ? format_->Whole(unsent_, usage_) : ReplyText();

  sent_ = std::exchange(delta, {.index = choice});
  ReplyText events = format_->StreamDelta(sent_);
  if (complete()) events += format_->StreamEnd(usage_);
  return events;
}

}  // namespace lockstep
