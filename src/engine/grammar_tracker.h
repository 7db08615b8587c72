#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/ids.h"
#include "engine/background.h"
#include "grammar/grammar_state.h"

namespace lockstep {

// Follows one request's grammar in the background. Engine thread only.
//
// The grammar itself sees committed tokens and no others. A draft is explored on a fork, which is
// thrown away, so there is nothing to roll back and an exploration can be abandoned at any time.
class GrammarTracker {
 public:
  // `max_forced` bounds forced(). `deadline` is how long a step waits for masks; a grammar that
  // needs a good part of that for one mask counts as slow. Borrows `background`.
  GrammarTracker(std::shared_ptr<const GrammarState> start, int max_forced, Seconds deadline,
                 ClientId client, Background& background);

  // Starts on the first token's mask. Until then it takes next to no memory.
  void Begin();
  bool begun() const { return begun_; }

  // Starts on the mask that follows `output`, if that has grown. It must have been done().
  void Follow(std::span<const TokenId> output);

  // Whether the mask of the next token is known. It can become true at any moment.
  bool done() const;
  // What the next step does about a mask that may not be done.
  enum class Timing {
    kSkip,     // It goes on without the request: the grammar is slow, or has had its wait.
    kAwait,    // It waits for the mask, and is planned afterwards.
    kOverlap,  // It starts at once, and the mask follows.
  };
  Timing timing(bool may_overlap) const;
  // Until the next Follow, the timing is kSkip. So the engine never waits twice for one mask.
  void EndPatience() { patient_ = false; }
  // The mask missed a step that ran beside it, which wasted a row. None will be overlapped again.
  void MarkLate() { was_late_ = true; }
  // Its work has been slow of late, so other requests should not wait for it.
  bool slow() const;

  // These need done(). After an error no token is allowed.
  const std::optional<std::string>& error() const;
  std::span<const TokenId> forced() const;
  const std::shared_ptr<const TokenMask>& mask() const;
  bool Allows(TokenId next) const;

  // Starts to work out the mask after each token of `draft`, as far as the grammar allows them.
  // It drops any earlier exploration, so it precedes each TakeMasks, if only with an empty draft.
  void Explore(std::span<const TokenId> draft);
  bool explored() const;

  // The next token's mask, and one for each draft token that has been found allowed by now.
  std::vector<std::shared_ptr<const TokenMask>> TakeMasks();

 private:
  struct Progress;
  struct Exploration;

  void Start(std::vector<TokenId> tokens);

  Background* background_;
  ClientId client_;
  int followed_ = 0;
  bool begun_ = false;
  bool patient_ = false;
  bool was_late_ = false;
  std::shared_ptr<Progress> progress_;
  std::shared_ptr<Exploration> exploration_;
};

}  // namespace lockstep
