#pragma once

#include "base/clock.h"

namespace lockstep::grammar {

// While one exists, XGrammar's parser on this thread throws Error once `limit` has passed, which
// leaves its matcher unusable. An ambiguous grammar could otherwise keep the thread for ever.
class TimeLimit {
 public:
  explicit TimeLimit(Seconds limit);
  ~TimeLimit();
  TimeLimit(const TimeLimit&) = delete;
  TimeLimit& operator=(const TimeLimit&) = delete;

 private:
  friend void CheckTimeLimit();

  const Seconds limit_;
  const Seconds start_ = SteadyNow();
  unsigned checks_ = 0;
};

// The parser calls this at each step; cmake/XGrammar.cmake sees to that.
void CheckTimeLimit();

}  // namespace lockstep::grammar
