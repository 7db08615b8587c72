#pragma once

#include <string>

#include "cli/bench/load.h"
#include "cli/bench/summary.h"
#include "cli/bench/workload.h"

namespace lockstep::bench {

struct Report {
  const Workload& workload;
  const Load& load;
  const Run& run;
  const Summary& summary;

  // Both end with a newline.
  std::string AsText() const;
  std::string AsJson() const;
};

}  // namespace lockstep::bench
