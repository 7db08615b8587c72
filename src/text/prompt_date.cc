#include "text/prompt_date.h"

#include <cstdlib>

#include "base/error.h"

namespace lockstep {

std::tm PromptDate() {
  std::tm now{};
  const char* pinned = std::getenv("VLLM_SYSTEM_START_DATE");
  if (pinned == nullptr || *pinned == '\0') {
    const std::time_t seconds = std::time(nullptr);
    localtime_r(&seconds, &now);
    return now;
  }
  const char* end = strptime(pinned, "%Y-%m-%d", &now);
  const int day = now.tm_mday;
  timegm(&now);  // Fills in the weekday, and moves a day that the month does not have.
  if (end == nullptr || *end != '\0' || now.tm_mday != day) {
    throw Error("VLLM_SYSTEM_START_DATE is '{}'; set it to a date as YYYY-MM-DD", pinned);
  }
  return now;
}

}  // namespace lockstep
