#pragma once

#include <ctime>

namespace lockstep {

// The time that a prompt shows: the start of the day in $VLLM_SYSTEM_START_DATE if that is set, and
// otherwise the local time. Throws Error if the variable is not a date.
std::tm PromptDate();

}  // namespace lockstep
