#pragma once

#include <cstdint>
#include <string>

#include "base/clock.h"

namespace lockstep::hub {

// Reports one transfer on standard error: a bar on a terminal, else a log line now and then.
class Progress {
 public:
  Progress(std::string name, std::int64_t done, std::int64_t total);
  ~Progress();  // Erases the bar.
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void Update(std::int64_t done);

 private:
  std::string name_;
  std::int64_t first_;
  std::int64_t total_;
  bool terminal_;
  bool drawn_ = false;
  Seconds started_ = SteadyNow();
  Seconds reported_ = started_;
};

}  // namespace lockstep::hub
