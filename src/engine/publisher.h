#pragma once

#include <vector>

#include "base/clock.h"
#include "engine/observer.h"
#include "engine/sequence.h"

namespace lockstep {

// Tells the observer and the listeners what has happened. Engine thread only.
class Publisher {
 public:
  // The requests that a call of Publish leaves the engine to deal with.
  struct Outcome {
    std::vector<RequestId> ended;    // They have had their last update.
    std::vector<RequestId> unheard;  // Their listeners threw.
  };

  // `observer` may be null.
  Publisher(Observer observer, Clock clock);

  // The next report, which the engine fills in.
  EngineReport& report() { return report_; }

  // Marks a sequence whose reply may have something new. It must live until the next Publish, and
  // is marked at most once until then.
  void Mark(Sequence& sequence) { marked_.push_back(&sequence); }
  bool pending() const { return !marked_.empty(); }

  // The observer comes first, so that a client that has its reply finds it in the metrics.
  Outcome Publish();

 private:
  void Account(Sequence& sequence, const Update& update, Seconds now);

  Observer observer_;
  Clock clock_;
  EngineReport report_;
  std::vector<Sequence*> marked_;
};

}  // namespace lockstep
