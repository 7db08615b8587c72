#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/clock.h"
#include "base/ids.h"
#include "cache/prompt.h"
#include "engine/cache_key.h"
#include "engine/repetition.h"
#include "grammar/grammar_state.h"
#include "ops/sample.h"
#include "sampling/sampling_options.h"

namespace lockstep {

// Where a reply ends, under the API's names.
struct StopOptions {
  int max_tokens = 16;  // Zero only scores the prompt.
  int min_tokens = 0;
  std::vector<std::string> stop;
  bool include_stop_str_in_output = false;
  std::vector<TokenId> stop_token_ids;
  bool ignore_eos = false;
  RepetitionOptions repetition;
};

// One sequence to continue. An API request with `n` choices or several prompts is several of these.
struct Request {
  Prompt prompt;
  SamplingOptions sampling;
  StopOptions stopping;
  // If set, the output follows it from this state on. It knows the request's stop tokens, and where
  // it allows nothing else, they end the reply whatever `min_tokens` says.
  std::shared_ptr<const GrammarState> grammar;
  // If set, tokens come with scores, and this many of the best alternatives.
  std::optional<int> logprobs;
  std::optional<int> prompt_logprobs;
  // Unless empty, these distinct tokens are the output's alternatives, and `logprobs` is zero.
  std::vector<TokenId> logprob_token_ids;
  bool skip_special_tokens = true;
  std::optional<int> num_speculative_tokens;  // Lowers the server's limit; zero drafts nothing.
  std::vector<TokenId> prediction;            // What the client expects the output to be like.
  CacheKey cache_key;  // Its client is also the party that gets a fair share of the slots.
  // The choices of one API request have the same positive number, and count as one party when the
  // scheduler shares out its slots. With zero, the request is a party of its own.
  std::int64_t group = 0;
  std::int64_t priority = 0;  // Lower values start sooner and are preempted later.
  bool resumable = false;     // The engine sets it for a segment, whose cache is to be parked.
};

// A committed token. Text, ids, log-probabilities and usage are all views of these.
struct TokenRecord {
  TokenId token{};
  std::optional<TokenScores> scores;
  bool drafted = false;  // A draft had supplied it. Outside the promise.
};

enum class FinishReason { kStop, kLength, kAbort, kError, kRepetition };

struct Finish {
  FinishReason reason = FinishReason::kStop;
  // The stop string or stop token that matched. Nothing for the tokenizer's own EOS.
  std::variant<std::monostate, std::string, TokenId> stop_reason;
  std::string error;  // For kError. Holds none of the user's text.
  // The error is that the request's own rules left no token, so sending it again would not help.
  bool dead_end = false;
  bool not_finite = false;  // The error is that the model gave a NaN or an infinity.
};

// Totals so far.
struct Usage {
  int prompt_tokens = 0;
  int completion_tokens = 0;
  // The rest is outside the promise.
  int cached_tokens = 0;
  int created_cache_tokens = 0;  // Those that the prompt's whole blocks add to the prefix cache.
  int accepted_draft_tokens = 0;
  int rejected_draft_tokens = 0;
  int preemptions = 0;
};

// How long a request has taken so far. It is outside the promise.
struct Timing {
  Seconds queued{};  // From its arrival to its first step.
  // These count from its first step, and are zero until it has a token.
  Seconds first_token{};
  Seconds last_token{};
};

// What a step added to a reply.
struct Update {
  // In the first update, if asked for: one for each token of the prompt but the first.
  std::vector<TokenScores> prompt_scores;
  std::vector<TokenRecord> tokens;  // Includes the token that ended the reply.
  // Valid UTF-8. It can lag behind `tokens`, while a character or a stop string may be under way.
  std::string text;
  Usage usage;
  Timing timing;
  std::optional<Finish> finish;  // In the last update, and only there.
};

// Receives a request's updates on the engine's thread, so it should only hand them on. It always
// gets a last one, after a cancel too. If it throws, its request is cancelled.
using Listener = std::function<void(Update)>;

// Why a resumable request is over.
enum class CloseReason {
  kComplete,  // Its input was ended, and every chunk has run.
  kLength,    // Its context is full.
  kExpired,   // It was parked for too long.
  kAbort,
  kError,  // Its last segment failed.
};

// Called once, on the engine's thread, after a resumable request's last update. It must not throw.
using CloseListener = std::function<void(CloseReason)>;

struct RequestLimits {
  int vocab_size = 0;
  int max_model_len = 0;
  std::vector<TokenId> eos_tokens;
  bool takes_priorities = false;
  int num_speculative_tokens = 0;  // The server's longest draft.
};

// Throws a RequestError for the first thing that the engine could not serve. Any thread.
void Validate(const Request& request, const RequestLimits& limits);

// Likewise for a chunk of a resumable request. It may be of any length: what does not fit ends the
// request with kLength.
void ValidateChunk(const Request& chunk, const RequestLimits& limits);

// Its token ids and bytes of stop strings, as a measure of its memory.
std::int64_t CountItems(const Request& request);

// About how much memory the engine needs for `request` before its first token, the scores of its
// prompt included.
std::int64_t BytesOf(const Request& request);

// About how much memory the tokens and text of `update` take while they wait to be sent.
std::int64_t BytesOf(const Update& update);

}  // namespace lockstep
