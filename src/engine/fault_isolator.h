#pragma once

#include <deque>
#include <span>
#include <vector>

#include "engine/sequence.h"
#include "engine/step_plan.h"

namespace lockstep {

// Finds the request that made a step fail, by bisection. Engine thread only.
//
// The requests of a failed step become suspects, in groups that are tried one after another while
// no other request starts. A suspect is cleared once it has computed what it was computing then; a
// group that fails again is halved. A request is at fault when it keeps failing all alone.
class FaultIsolator {
 public:
  // Returns the sequence at fault, if that is now known. All of `plan` must then be stopped.
  Sequence* OnFailure(const StepPlan& plan);

  // Clears the suspects that have got far enough.
  void OnSuccess();

  // Drops a sequence that has ended from the suspects.
  void Forget(const Sequence& sequence);

  bool idle() const { return groups_.empty(); }
  bool MayStart(const Sequence& sequence) const;

 private:
  // Enough that a passing fault, such as a shortage of memory, does not condemn a request.
  static constexpr int kAttemptsAlone = 3;

  struct Suspect {
    Sequence* sequence = nullptr;
    int clear_at = 0;
    int failures_alone = 0;
  };
  using Group = std::vector<Suspect>;

  std::deque<Group> groups_;  // The first is being tried. None is empty.
};

// Lowers the limits on drafts and chunks for the requests of a step that crashed the executor, or
// took so long that it passed for hung. A fault in a draft's row condemns no request, so it would
// crash it again and again if the drafts stayed as they are; and a long chunk would be too slow
// again.
void ShortenSpans(const StepPlan& plan);

// Lowers the limit on drafts after a failed replay, which any of these sequences may have caused.
void HalveDrafts(std::span<Sequence* const> sequences);

}  // namespace lockstep
