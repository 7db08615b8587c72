#pragma once

#include <vector>

#include "engine/engine.h"
#include "engine/request.h"

// What the measurements share. Each times the same work plainly and with speculation, in pairs.
namespace lockstep::check {

using Wave = std::vector<int>;  // The indices of cases that run at once.

// Divides so many requests into waves, repeating the cases if they are fewer.
std::vector<Wave> MakeWaves(int cases, int requests, int concurrency);

// The first steps touch the weights' pages, and teach the engine what a step costs.
void WarmUp(Engine& engine, Request request);

// Takes turns, so that neither side gains from a machine that is warming up or slowing down.
template <typename First, typename Second>
void RunPair(int turn, const First& first, const Second& second) {
  if (turn % 2 == 0) first();
  second();
  if (turn % 2 != 0) first();
}

}  // namespace lockstep::check
