#include "service/fingerprint.h"

#include <span>

#include <fmt/core.h>

#include "checkpoint/digest.h"

namespace lockstep {

std::string SystemFingerprint(const ServedModel& model, const EngineOptions& engine,
                              const ApiContext& context) {
  Digest digest;
  digest.Add(model.executor->info().fingerprint).Add(model.tokenizer_digest);
  digest.Add(context.chat.digest()).Add(context.defaults.Describe());
  digest.Add(DescribeParsers(context.dialect, context.options.dialect));
  digest.Add(std::as_bytes(std::span(engine.eos_tokens))).Add(ToIndex(engine.logprobs_mode));
  // It decides where a reply without max_tokens ends, and what truncation keeps of a prompt.
  digest.Add(context.limits.max_model_len);
  if (context.options.enable_prompt_token_ids) digest.Add("prompt_token_ids");
  return fmt::format("fp_{:012x}", digest.value() >> 16);
}

}  // namespace lockstep
