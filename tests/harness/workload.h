#pragma once

#include <vector>

#include "engine/request.h"

namespace lockstep::test {

// Greedy and seeded requests with every kind of option, for a model of at least 400 tokens and 256
// positions. Prompts repeat themselves and one another, and many replies are confined to a few
// tokens, so that even random weights meet prefix hits and accept some drafts.
std::vector<Request> MixedRequests(int count);

}  // namespace lockstep::test
