#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "engine/request.h"

namespace lockstep::test {

// A request's updates, joined.
struct Transcript {
  std::vector<TokenScores> prompt_scores;
  std::vector<TokenId> tokens;
  std::vector<TokenScores> scores;
  std::string text;
  Usage usage;
  std::optional<Finish> finish;

  void Add(const Update& update);

  // A digest of all that the promise covers, bit for bit.
  std::uint64_t Digest() const;
};

// The first thing under the promise in which two replies differ, bit for bit, or nothing. If
// `actual` was cancelled, it need only be the start of `expected`.
std::optional<std::string> Difference(const Transcript& actual, const Transcript& expected);

// Sums what is outside the promise, so that a test can show which paths ran.
Usage TotalUsage(std::span<const Transcript> transcripts);

// Serves `requests` in order, `at_once` at a time, and waits for them all.
std::vector<Transcript> Serve(Engine& engine, std::span<const Request> requests, int at_once);

}  // namespace lockstep::test
