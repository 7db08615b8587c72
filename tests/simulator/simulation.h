#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace lockstep::test {

// How often each kind of event happened, so that a run can show that it was not idle.
using Coverage = std::map<std::string, std::int64_t>;

// Drives the real scheduler, caches and commit loop through the traffic and the faults that `seed`
// stands for. Audits every step, and compares each reply with that of its request run alone. Stops
// the process at the first thing that is wrong.
void Simulate(std::uint64_t seed, Coverage& coverage);

}  // namespace lockstep::test
