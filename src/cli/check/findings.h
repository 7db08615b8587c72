#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/clock.h"
#include "engine/observer.h"

namespace lockstep::check {

// Draft tokens that the model verified.
struct Acceptance {
  std::int64_t drafted = 0;
  std::int64_t accepted = 0;

  double rate() const { return drafted == 0 ? 0 : static_cast<double>(accepted) / drafted; }
};

struct DraftTally {
  // A token counts as accepted only if all before it were, as in the server's metrics.
  std::vector<Acceptance> by_position;
  std::map<std::string, Acceptance, std::less<>> by_method;
  std::map<std::string, std::int64_t, std::less<>> drafts_by_method;

  void Add(const DraftOutcome& draft);

  // The acceptance of each draft's first token, so `drafted` is the number of drafts.
  Acceptance first() const { return by_position.empty() ? Acceptance{} : by_position.front(); }
  // The tokens that a step with a draft yields.
  double mean_length() const;
};

// The same work, done both ways.
struct Timing {
  std::int64_t tokens = 0;
  Seconds plain{};
  Seconds configured{};

  Timing& operator+=(const Timing& other);

  double speed_up() const { return tokens == 0 ? 1 : plain / configured; }
  double TokensPerSecond(Seconds time) const { return tokens == 0 ? 0 : tokens / time.count(); }
};

// The result of one pass, which is one way of running all the cases.
struct PassResult {
  std::string name;
  int replies = 0;  // That were compared with the plain ones.
  DraftTally drafts;
  Timing timing;  // Of no tokens, if the pass is not timed.
};

struct CaseResult {
  std::string name;
  int prompt_tokens = 0;
  int reply_tokens = 0;
  Timing alone;
};

struct Difference {
  std::string prompt;
  std::string pass;
  std::string what;
};

// All that a check measures.
struct Findings {
  std::string model;
  std::string fingerprint;
  std::string speculation;  // As the log describes it.
  bool speculates = false;
  bool adaptive = false;
  std::string drafter;  // The method of the neural drafter; empty if there are only lookups.
  int concurrency = 0;

  std::vector<CaseResult> cases;
  PassResult alone{"alone"};
  PassResult loaded{"under load"};
  PassResult pinned{"pinned"};         // Every draft is as long as it can be.
  PassResult lookups{"lookups only"};  // Like `alone`, without the neural drafter if there is one.
  std::vector<Difference> differences;
};

}  // namespace lockstep::check
