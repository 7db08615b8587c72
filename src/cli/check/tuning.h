#pragma once

#include <string>
#include <vector>

#include "cli/check/trial.h"

namespace lockstep::check {

// One row of `check --tune`.
struct Contender {
  std::string name;    // A method, a hub id or a folder. The lookups alone are "ngram".
  std::string method;  // Of its neural drafter; empty if it has none.
  std::string launch_line;
  bool is_default = false;  // A launch line without a flag for speculation gets it.
  bool is_given = false;    // The user's own flags ask for it.
  bool is_lookups = false;  // The lookups with their default settings, which all others must beat.
  std::string error;        // Why it could not be loaded. It then has no trial.
  Trial trial;

  double speed_up() const { return trial.pass.timing.speed_up(); }
  Acceptance acceptance() const;  // Of its neural drafter, or else of all its lookups.
};

// All that `check --tune` measures.
struct Tuning {
  std::string model;
  int concurrency = 0;
  std::vector<Contender> contenders;   // Exactly one is the lookups.
  std::vector<std::string> not_tried;  // Hub ids of the catalogue that the cache lacks.
  std::string config_origin;           // Where a --config file sets speculation, if it does.

  std::vector<Difference> differences() const;
};

struct Recommendation {
  const Contender* best = nullptr;  // Null if the trials do not allow a choice.
  std::string text;                 // One paragraph.
};

// The result points into `tuning`.
Recommendation Recommend(const Tuning& tuning);

}  // namespace lockstep::check
