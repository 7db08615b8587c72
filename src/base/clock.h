#pragma once

#include <chrono>
#include <functional>

namespace lockstep {

using Seconds = std::chrono::duration<double>;

// Time since some fixed moment. A value, so that a simulation can supply its own.
using Clock = std::function<Seconds()>;

inline Seconds SteadyNow() { return std::chrono::steady_clock::now().time_since_epoch(); }

}  // namespace lockstep
