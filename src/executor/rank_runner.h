#pragma once

#include <memory>

#include "executor/runner.h"
#include "parallel/communicator.h"

namespace lockstep {

// Makes `runner`, which gathers through `communicator`, safe as one of several ranks. One that
// leaves a call early, for whatever reason, would meet the others' exchanges with those of its next
// call. So it hangs up, and this and every later call throw RankFault.
std::unique_ptr<Runner> CreateRankRunner(std::unique_ptr<Runner> runner,
                                         std::unique_ptr<Communicator> communicator, int rank);

}  // namespace lockstep
