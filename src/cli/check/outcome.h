#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "engine/engine.h"
#include "engine/request.h"

namespace lockstep::check {

// A reply, and when it came.
struct Outcome {
  Update whole;  // The sum of its updates.
  Seconds first_update{};
  Seconds last_update{};
};

// Submits the requests at once and waits for them all. The engine must accept each.
std::vector<Outcome> RunTogether(Engine& engine, std::vector<Request> requests);

// In words, the first thing that keeps `actual` from being the bits of `plain`. A failure of either
// counts, since it leaves nothing to compare. Both must be finished.
std::optional<std::string> FindDifference(const Update& actual, const Update& plain);

}  // namespace lockstep::check
