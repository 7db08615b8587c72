#include "harness/transcript.h"

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <mutex>

#include "base/check.h"
#include "harness/dice.h"

namespace lockstep::test {
namespace {

std::uint64_t DigestOf(const TokenScores& scores) {
  std::uint64_t digest = Mix(std::bit_cast<std::uint32_t>(scores.logprob), scores.rank);
  for (const auto& [token, value] : scores.top) {
    digest = Mix(Mix(digest, ToIndex(token)), std::bit_cast<std::uint32_t>(value));
  }
  return digest;
}

// Where they part, unless they are equal, or `actual` is a prefix and that is allowed.
template <typename Range, typename Projection = std::identity>
std::optional<std::ptrdiff_t> Parting(const Range& actual, const Range& expected, bool prefix,
                                      Projection key = {}) {
  const auto [in_actual, in_expected] = std::ranges::mismatch(actual, expected, {}, key, key);
  if (in_actual == actual.end() && (prefix || in_expected == expected.end())) return std::nullopt;
  return in_actual - actual.begin();
}

}  // namespace

void Transcript::Add(const Update& update) {
  CHECK(!finish, "an update came after the last");
  CHECK(update.prompt_scores.empty() || tokens.empty(), "prompt scores came late");
  prompt_scores.insert(prompt_scores.end(), update.prompt_scores.begin(),
                       update.prompt_scores.end());
  for (const TokenRecord& record : update.tokens) {
    tokens.push_back(record.token);
    if (record.scores) scores.push_back(*record.scores);
  }
  text += update.text;
  usage = update.usage;
  finish = update.finish;
  CHECK(usage.completion_tokens == Count(tokens), "{} tokens were counted as {}", tokens.size(),
        usage.completion_tokens);
}

std::uint64_t Transcript::Digest() const {
  std::uint64_t digest = ToIndex(finish.value().reason);
  for (const TokenScores& each : prompt_scores) digest = Mix(digest, DigestOf(each));
  for (const TokenId token : tokens) digest = Mix(digest, ToIndex(token));
  for (const TokenScores& each : scores) digest = Mix(digest, DigestOf(each));
  return digest;
}

std::optional<std::string> Difference(const Transcript& actual, const Transcript& expected) {
  if (!actual.finish) return "it has not ended";
  const bool cut = actual.finish->reason == FinishReason::kAbort;
  const Finish& due = expected.finish.value();
  if (!cut &&
      (actual.finish->reason != due.reason || actual.finish->stop_reason != due.stop_reason)) {
    return fmt::format("it ended for reason {}, not {}, or at another stop. {}",
                       ToIndex(actual.finish->reason), ToIndex(due.reason), actual.finish->error);
  }
  if (const auto at = Parting(actual.tokens, expected.tokens, cut)) {
    return fmt::format("token {} differs", *at);
  }
  if (const auto at = Parting(actual.scores, expected.scores, cut, DigestOf)) {
    return fmt::format("the scores of token {} differ", *at);
  }
  // A failed prompt is scored as far as the chunks before the fault reached.
  if (due.reason == FinishReason::kError) return std::nullopt;
  if (const auto at = Parting(actual.prompt_scores, expected.prompt_scores, cut, DigestOf)) {
    return fmt::format("the scores of prompt token {} differ", *at + 1);
  }
  // A cancel releases text that a stop string or a later byte would have claimed.
  if (!cut && actual.text != expected.text) return "the text differs";
  return std::nullopt;
}

Usage TotalUsage(std::span<const Transcript> transcripts) {
  Usage total;
  for (const Transcript& transcript : transcripts) {
    total.prompt_tokens += transcript.usage.prompt_tokens;
    total.completion_tokens += transcript.usage.completion_tokens;
    total.cached_tokens += transcript.usage.cached_tokens;
    total.accepted_draft_tokens += transcript.usage.accepted_draft_tokens;
    total.rejected_draft_tokens += transcript.usage.rejected_draft_tokens;
    total.preemptions += transcript.usage.preemptions;
  }
  return total;
}

std::vector<Transcript> Serve(Engine& engine, std::span<const Request> requests, int at_once) {
  std::vector<Transcript> transcripts(requests.size());
  std::mutex mutex;
  std::condition_variable ended;
  int open = 0;

  std::unique_lock lock(mutex);
  for (int i = 0; i < Count(requests); ++i) {
    ended.wait(lock, [&] { return open < at_once; });
    ++open;
    engine.Submit(requests[i], [&, i](const Update& update) {
      transcripts[i].Add(update);
      if (!update.finish) return;
      const std::lock_guard guard(mutex);
      --open;
      ended.notify_one();
    });
  }
  ended.wait(lock, [&] { return open == 0; });
  return transcripts;
}

}  // namespace lockstep::test
