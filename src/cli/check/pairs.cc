#include "cli/check/pairs.h"

#include <algorithm>

#include "cli/check/outcome.h"

namespace lockstep::check {

std::vector<Wave> MakeWaves(int cases, int requests, int concurrency) {
  std::vector<Wave> waves(CeilDiv(requests, concurrency));
  for (int i = 0; i < requests; ++i) waves[i / concurrency].push_back(i % cases);
  return waves;
}

void WarmUp(Engine& engine, Request request) {
  constexpr int kTokens = 8;
  request.num_speculative_tokens = 0;
  request.cache_key.salt = "lockstep check warm-up";
  request.stopping.max_tokens = std::min(request.stopping.max_tokens, kTokens);
  request.stopping.min_tokens = 0;
  RunTogether(engine, {request});
}

}  // namespace lockstep::check
