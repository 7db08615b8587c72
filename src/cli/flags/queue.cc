#include "cli/flags/groups.h"
#include "cli/parsing/flag_values.h"

namespace lockstep {

void AddQueueFlags(FlagSet& flags, ServiceOptions& options) {
  flags.Group("Priorities and streaming input");
  flags.Value("--scheduling-policy", "NAME", "fcfs (default), or priority: lower values go first",
              [&](Text text) {
                options.scheduling_policy = ReadChoice<SchedulingPolicy>(
                    text,
                    {{"fcfs", SchedulingPolicy::kFcfs}, {"priority", SchedulingPolicy::kPriority}});
              });
  flags.Value("--streaming-input-timeout", "SECONDS",
              "How long a resumable request waits for input (default: 300)",
              [&](Text text) { options.input_timeout = ReadSeconds(text, 0.001); });
}

}  // namespace lockstep
