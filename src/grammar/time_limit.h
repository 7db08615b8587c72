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

// A patch in cmake/xgrammar/ makes the parser call this at each step.
void CheckTimeLimit();

}  // namespace lockstep::grammar
