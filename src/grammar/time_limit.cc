#include "grammar/time_limit.h"

#include "base/error.h"

namespace lockstep::grammar {
namespace {

constexpr unsigned kChecksPerReading = 256;

thread_local TimeLimit* current = nullptr;

}  // namespace

TimeLimit::TimeLimit(Seconds limit) : limit_(limit) { current = this; }

TimeLimit::~TimeLimit() { current = nullptr; }

void CheckTimeLimit() {
  if (current == nullptr || ++current->checks_ % kChecksPerReading != 0) return;
  if (SteadyNow() - current->start_ > current->limit_) {
    throw Error("The constraint took over {} s for one token. Make it less ambiguous.",
                current->limit_.count());
  }
}

}  // namespace lockstep::grammar
