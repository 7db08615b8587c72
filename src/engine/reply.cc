#include "engine/reply.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/check.h"

namespace lockstep {
namespace {

EarlyStopBan BanFor(const StopOptions& stopping, std::span<const TokenId> eos_tokens) {
  EarlyStopBan ban{stopping.min_tokens, stopping.stop_token_ids};
  ban.tokens.insert(ban.tokens.end(), eos_tokens.begin(), eos_tokens.end());
  return ban;
}

}  // namespace

Reply::Reply(const Request& request, const Vocabulary& vocabulary, const EngineOptions& options)
    : tokens_(request.prompt.tokens),
      prompt_length_(Count(tokens_)),
      stopping_(request.stopping),
      eos_tokens_(stopping_.ignore_eos ? std::vector<TokenId>() : options.eos_tokens),
      row_options_{.sampling = request.sampling,
                   .ban = BanFor(stopping_, options.eos_tokens),
                   .logprobs = request.logprobs,
                   .prompt_logprobs = request.prompt_logprobs,
                   .logprobs_mode = options.logprobs_mode,
                   .scored_tokens = request.logprob_token_ids},
      detokenized_(prompt_length_),
      detokenizer_(vocabulary, request.skip_special_tokens),
      stop_strings_(stopping_.stop, stopping_.include_stop_str_in_output),
      repetition_(stopping_.repetition) {
  std::ranges::sort(stopping_.stop_token_ids);
}

int Reply::first_wanted_row() const {
  return row_options_.prompt_logprobs && scored_ < prompt_length_ - 1 ? scored_
                                                                      : Count(tokens_) - 1;
}

void Reply::Commit(Sample sample, bool drafted) {
  CHECK(!finish_, "a token was committed after the end");
  if (sample.status != SampleStatus::kOk) {
    const bool dead_end = sample.status != SampleStatus::kNotFinite;
    const char* cause = dead_end ? "The constraint and the sampling options left no token"
                                 : "The model gave a NaN or an infinity";
    End({.reason = FinishReason::kError,
         .error = fmt::format("{} at position {}.", cause, first_wanted_row()),
         .dead_end = dead_end,
         .not_finite = !dead_end});
    return;
  }
  if (first_wanted_row() < Count(tokens_) - 1) {
    update_.prompt_scores.push_back(std::move(sample.scores.value()));
    ++scored_;
    return;
  }
  if (stopping_.max_tokens == 0) {
    End({.reason = FinishReason::kLength});
    return;
  }

  tokens_.push_back(sample.token);
  update_.tokens.push_back({sample.token, std::move(sample.scores), drafted});

  std::optional<Finish> finish = StopAt(sample.token);
  const bool at_limit = output_length() == stopping_.max_tokens;
  const bool repeats = repetition_.Advance(output()) && output_length() >= stopping_.min_tokens;
  if (!finish && !at_limit && !repeats && stopping_.stop.empty()) return;

  DetokenizeUpTo(Count(tokens_) - 1);
  ++detokenized_;
  std::string piece;
  if (!finish || stopping_.include_stop_str_in_output) detokenizer_.Append(sample.token, piece);
  const bool armed = !finish && output_length() > stopping_.min_tokens;
  if (auto stop = stop_strings_.Append(piece, armed, update_.text)) {
    finish_ = Finish{.reason = FinishReason::kStop, .stop_reason = std::move(*stop)};
  } else if (finish) {
    End(std::move(*finish));
  } else if (at_limit) {
    End({.reason = FinishReason::kLength});
  } else if (repeats) {
    End({.reason = FinishReason::kRepetition, .stop_reason = "repetition_detected"});
  }
}

std::optional<Finish> Reply::StopAt(TokenId token) const {
  const auto eos = std::ranges::find(eos_tokens_, token);
  if (eos == eos_tokens_.end() && !std::ranges::binary_search(stopping_.stop_token_ids, token)) {
    return std::nullopt;
  }
  Finish finish{.reason = FinishReason::kStop};
  if (eos == eos_tokens_.end() || eos != eos_tokens_.begin()) finish.stop_reason = token;
  return finish;
}

void Reply::DetokenizeUpTo(int end) {
  while (detokenized_ < end) detokenizer_.Append(tokens_[detokenized_++], update_.text);
}

void Reply::End(Finish finish) {
  DetokenizeUpTo(Count(tokens_));
  stop_strings_.Finish(update_.text);
  detokenizer_.Finish(update_.text);
  finish_ = std::move(finish);
}

std::optional<Update> Reply::TakeUpdate() {
  if (update_.tokens.empty() && !finish_) return std::nullopt;
  DetokenizeUpTo(Count(tokens_));
  update_.finish = finish_;
  return std::exchange(update_, {});
}

}  // namespace lockstep
