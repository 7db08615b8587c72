#include "cli/check/outcome.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <future>
#include <memory>
#include <utility>

#include <fmt/core.h>

#include "protocol/replies/reply.h"

namespace lockstep::check {
namespace {

void Append(Update update, Outcome& outcome) {
  outcome.last_update = SteadyNow();
  if (outcome.whole.tokens.empty()) outcome.first_update = outcome.last_update;
  Accumulate(std::move(update), outcome.whole);
}

// Unlike ==, this tells the two zeros apart.
bool SameBits(float a, float b) {
  return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b);
}

std::optional<std::string> CompareScores(const TokenScores& actual, const TokenScores& plain) {
  if (!SameBits(actual.logprob, plain.logprob)) {
    return fmt::format("has the log-probability {}, not {}", actual.logprob, plain.logprob);
  }
  const auto same = [](const TokenValue& a, const TokenValue& b) {
    return a.token == b.token && SameBits(a.value, b.value);
  };
  if (actual.rank == plain.rank && std::ranges::equal(actual.top, plain.top, same)) return {};
  return "has another rank or other alternatives";
}

std::optional<std::string> CompareTokens(const TokenRecord& actual, const TokenRecord& plain) {
  if (actual.token != plain.token) {
    return fmt::format("is id {}, not {}", ToIndex(actual.token), ToIndex(plain.token));
  }
  return CompareScores(actual.scores.value_or(TokenScores{}), plain.scores.value_or(TokenScores{}));
}

template <typename Item, typename Compare>
std::optional<std::string> CompareLists(const char* what, const std::vector<Item>& actual,
                                        const std::vector<Item>& plain, Compare compare) {
  for (std::size_t i = 0; i < std::min(actual.size(), plain.size()); ++i) {
    if (const auto how = compare(actual[i], plain[i])) {
      return fmt::format("{} {} {}", what, i + 1, *how);
    }
  }
  if (actual.size() == plain.size()) return {};
  return fmt::format("it has {} {}s, not {}", actual.size(), what, plain.size());
}

}  // namespace

std::vector<Outcome> RunTogether(Engine& engine, std::vector<Request> requests) {
  struct Gathering {
    Outcome outcome;
    std::promise<Outcome> done;
  };
  std::vector<std::future<Outcome>> futures;
  for (Request& request : requests) {
    const auto gathering = std::make_shared<Gathering>();
    futures.push_back(gathering->done.get_future());
    engine.Submit(std::move(request), [gathering](Update update) {
      Append(std::move(update), gathering->outcome);
      if (gathering->outcome.whole.finish) gathering->done.set_value(std::move(gathering->outcome));
    });
  }
  std::vector<Outcome> outcomes;
  outcomes.reserve(futures.size());
  for (std::future<Outcome>& future : futures) outcomes.push_back(future.get());
  return outcomes;
}

std::optional<std::string> FindDifference(const Update& actual, const Update& plain) {
  const Finish& end = actual.finish.value();
  const Finish& plain_end = plain.finish.value();
  if (plain_end.reason == FinishReason::kError) return "it failed plainly: " + plain_end.error;
  if (end.reason == FinishReason::kError) return "it failed: " + end.error;
  if (auto how = CompareLists("scored prompt token", actual.prompt_scores, plain.prompt_scores,
                              CompareScores)) {
    return how;
  }
  if (auto how = CompareLists("token", actual.tokens, plain.tokens, CompareTokens)) return how;
  if (actual.text != plain.text) return "it has another text for the same tokens";
  if (end.reason != plain_end.reason || end.stop_reason != plain_end.stop_reason) {
    return "it ended for another reason";
  }
  return {};
}

}  // namespace lockstep::check
