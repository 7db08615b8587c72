#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/clock.h"

namespace lockstep {

// Which of the ranks that run one model together this process is.
struct RankGroup {
  int rank = 0;
  int size = 1;
  int local_rank = 0;  // Among the ranks on this host, which share its memory and its devices.
  int local_size = 1;
  std::string address = "127.0.0.1";  // Where this rank listens for the others.
  std::string secret;   // What ranks prove to each other. It may be empty on loopback.
  Seconds timeout{60};  // How long it waits for a silent one.

  // Gives every rank's `value`, in order of rank. All ranks call it equally often, and only while
  // they start: it may be slow. Throws RankFault. A lone rank leaves it unset.
  std::function<std::vector<std::string>(const std::string& value)> exchange;
};

}  // namespace lockstep
