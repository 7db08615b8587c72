#include "engine/request.h"

#include <algorithm>
#include <cstdint>
#include <set>

#include "base/error.h"
#include "engine/stop_strings.h"

namespace lockstep {
namespace {

// Clients match the first sentence, and read the numbers, to shorten a prompt and try again.
void ValidateLength(const Request& request, int max_model_len) {
  const auto input = static_cast<std::int64_t>(request.prompt.tokens.size());
  const std::int64_t output = request.stopping.max_tokens;
  if (input + output <= max_model_len) return;
  throw RequestError("input_tokens",
                     "This model's maximum context length is {} tokens. However, you requested {} "
                     "output tokens and your prompt contains {} input tokens, for a total of {} "
                     "tokens. Shorten the prompt or ask for fewer output tokens.",
                     max_model_len, output, input, input + output);
}

void ValidateStopping(const StopOptions& stopping, int vocab_size) {
  if (stopping.max_tokens < 0) {
    throw RequestError("max_tokens", "max_tokens must not be negative, got {}.",
                       stopping.max_tokens);
  }
  if (stopping.min_tokens < 0 || stopping.min_tokens > stopping.max_tokens) {
    throw RequestError("min_tokens", "min_tokens must be from 0 to max_tokens ({}), got {}.",
                       stopping.max_tokens, stopping.min_tokens);
  }
  if (std::ranges::any_of(stopping.stop, &std::string::empty)) {
    throw RequestError("stop", "stop cannot hold an empty string.");
  }
  for (const std::string& stop : stopping.stop) {
    if (stop.size() <= StopStrings::kMaxBytes) continue;
    throw RequestError("stop", "stop holds a string of {} bytes; the limit is {}.", stop.size(),
                       StopStrings::kMaxBytes);
  }
  for (const TokenId token : stopping.stop_token_ids) {
    ValidateToken(token, vocab_size, "stop_token_ids");
  }
  Validate(stopping.repetition);
}

void ValidateMedia(const Prompt& prompt) {
  int end = 0;
  for (const MediaItem& item : prompt.media) {
    if (item.first < end || item.length < 1 || item.length > Count(prompt.tokens) - item.first) {
      throw RequestError("prompt",
                         "The input of {} tokens at position {} overlaps another, or lies outside "
                         "the prompt.",
                         item.length, item.first);
    }
    end = item.first + item.length;
  }
}

void ValidateCount(std::optional<int> count, int most, const char* field) {
  if (count && (*count < 0 || *count > most)) {
    throw RequestError(field, "{} must be from 0 to {}, got {}.", field, most, *count);
  }
}

// Whatever the output, some token must be left to choose, or the reply could fail half way.
void ValidateChoice(const Request& request, const RequestLimits& limits) {
  std::set<TokenId> banned;
  for (const auto& word : request.sampling.bad_words) banned.insert(word.back());
  if (request.stopping.min_tokens > 0) {
    banned.insert(limits.eos_tokens.begin(), limits.eos_tokens.end());
    banned.insert(request.stopping.stop_token_ids.begin(), request.stopping.stop_token_ids.end());
  }
  const std::vector<TokenId>& allowed = request.sampling.allowed_token_ids;
  const auto is_banned = [&](TokenId token) { return banned.contains(token); };
  if (allowed.empty() ? Count(banned) < limits.vocab_size
                      : !std::ranges::all_of(allowed, is_banned)) {
    return;
  }
  const char* field = request.stopping.min_tokens > 0 ? "min_tokens" : "bad_words";
  throw RequestError(allowed.empty() ? field : "allowed_token_ids",
                     "No token may be left to choose: every allowed token ends a bad word, or is a "
                     "stop token that min_tokens forbids. Allow another token.");
}

void ValidateAllButLength(const Request& request, const RequestLimits& limits) {
  if (request.prompt.tokens.empty()) {
    throw RequestError("prompt", "The prompt is empty. It needs at least one token.");
  }
  for (const TokenId token : request.prompt.tokens)
    ValidateToken(token, limits.vocab_size, "prompt");
  ValidateMedia(request.prompt);
  for (const TokenId token : request.prediction)
    ValidateToken(token, limits.vocab_size, "prediction");
  ValidateStopping(request.stopping, limits.vocab_size);
  Validate(request.sampling, limits.vocab_size);
  ValidateChoice(request, limits);
  ValidateCount(request.logprobs, limits.vocab_size, "logprobs");
  ValidateCount(request.prompt_logprobs, limits.vocab_size, "prompt_logprobs");
  for (const TokenId token : request.logprob_token_ids) {
    ValidateToken(token, limits.vocab_size, "logprob_token_ids");
  }
  if (request.num_speculative_tokens.value_or(0) < 0) {
    throw RequestError("num_speculative_tokens",
                       "num_speculative_tokens must not be negative, got {}.",
                       *request.num_speculative_tokens);
  }
  if (request.priority != 0 && !limits.takes_priorities) {
    throw RequestError("priority",
                       "priority is {}, but requests are served in order of arrival. Leave it out, "
                       "or start with --scheduling-policy priority.",
                       request.priority);
  }
}

constexpr std::int64_t kHeapBlockBytes = 24;  // The allocator's header and rounding.

std::int64_t BytesOfAlternatives(std::int64_t count) {
  return count == 0 ? 0 : kHeapBlockBytes + count * std::int64_t{sizeof(TokenValue)};
}

}  // namespace

void Validate(const Request& request, const RequestLimits& limits) {
  if (!request.prompt.tokens.empty()) ValidateLength(request, limits.max_model_len);
  ValidateAllButLength(request, limits);
}

void ValidateChunk(const Request& chunk, const RequestLimits& limits) {
  ValidateAllButLength(chunk, limits);
  if (chunk.stopping.max_tokens == 0) {
    throw RequestError("max_tokens", "max_tokens must be at least 1 in a resumable request.");
  }
  if (!chunk.prompt.media.empty()) {
    throw RequestError("prompt", "A resumable request takes only text.");
  }
  if (chunk.prompt_logprobs) {
    throw RequestError("prompt_logprobs",
                       "prompt_logprobs would compute the whole context again for each chunk of a "
                       "resumable request. Leave it out.");
  }
}

std::int64_t CountItems(const Request& request) {
  const SamplingOptions& sampling = request.sampling;
  std::size_t items = request.prompt.tokens.size() + request.stopping.stop_token_ids.size() +
                      sampling.logit_bias.size() + sampling.allowed_token_ids.size() +
                      request.prediction.size() + request.logprob_token_ids.size();
  for (const auto& word : sampling.bad_words) items += word.size();
  for (const auto& stop : request.stopping.stop) items += stop.size();
  return static_cast<std::int64_t>(items);
}

std::int64_t BytesOf(const Request& request) {
  constexpr std::int64_t kSequenceBytes = 2 << 10;
  constexpr std::int64_t kListBytes = sizeof(std::vector<TokenId>) + kHeapBlockBytes;
  // A byte of a stop string comes with its place in the matcher's table, and is about as large.
  std::int64_t bytes = kSequenceBytes + CountItems(request) * std::int64_t{sizeof(TokenId)};
  bytes += Count(request.sampling.logit_bias) * std::int64_t{sizeof(float)};
  bytes += (Count(request.sampling.bad_words) + 3 * Count(request.stopping.stop)) * kListBytes;
  bytes += Count(request.cache_key.salt);
  if (const auto top = request.prompt_logprobs) {
    bytes += Count(request.prompt.tokens) *
             (std::int64_t{sizeof(TokenScores)} + BytesOfAlternatives(*top));
  }
  return bytes;
}

std::int64_t BytesOf(const Update& update) {
  // The lists that collect a reply may have twice the room that they need.
  std::int64_t bytes = 2 * std::ssize(update.text);
  for (const TokenRecord& record : update.tokens) {
    bytes += 2 * std::int64_t{sizeof(record)};
    if (record.scores) bytes += BytesOfAlternatives(std::ssize(record.scores->top));
  }
  return bytes;
}

}  // namespace lockstep
