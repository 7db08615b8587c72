#include "service/service_options.h"

#include <utility>

namespace lockstep {

bool ServiceOptions::allows_neural_drafter() const {
  return speculation.enabled() && speculation.method != DraftMethod::kNgram &&
         speculation.method != DraftMethod::kSuffix;
}

EngineOptions EngineOptionsOf(const ServiceOptions& options, const BatchLimits& batch,
                              std::vector<TokenId> eos_tokens) {
  return {.scheduler = {.policy = options.scheduling_policy,
                        .max_num_seqs = batch.sequences,
                        .max_num_batched_tokens = batch.tokens,
                        .long_prefill_token_threshold = options.long_prefill_token_threshold},
          .speculation = options.speculation,
          .enable_prefix_caching = options.enable_prefix_caching,
          .logprobs_mode = options.logprobs_mode,
          .eos_tokens = std::move(eos_tokens),
          .input_timeout = options.input_timeout,
          // A model in this process runs on the engine's thread, so nothing could overlap it.
          .async_scheduling = options.async_scheduling && options.workers.has_value(),
          .mask_deadline = options.mask_deadline,
          .fixed_costs = options.fixed_costs,
          .block_sample = options.block_sample};
}

}  // namespace lockstep
