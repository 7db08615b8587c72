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

  // vLLM sizes its buffers by one limit and schedules by another, lower one. Here they are the
  // same.
  flags.Group("");
  flags.Value("--max-num-active-seqs", "N", "Overrides --max-num-seqs",
              [&](Text text) { options.executor.max_num_seqs = ReadInt(text, 1); });
  flags.Value("--max-num-scheduled-tokens", "SIZE", "Overrides --max-num-batched-tokens",
              [&](Text text) { options.executor.max_batch_tokens = ReadTokenCount(text); });
}

}  // namespace lockstep
