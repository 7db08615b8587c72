#include "protocol/generation.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/error.h"
#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

int MaxTokens(int prompt_tokens, const GenerationSpec& spec, const ApiContext& context) {
  const int room = context.limits.max_model_len - prompt_tokens;
  if (const int needed = spec.max_tokens.value_or(1); needed > room) {
    return needed;  // Which Validate refuses, with the numbers.
  }
  const GenerationDefaults& defaults = context.defaults;
  const int configured = defaults.max_new_tokens.value_or(room);
  const int wanted = spec.max_tokens.value_or(spec.fallback_max_tokens.value_or(configured));
  return std::min({wanted, room, defaults.caps_max_tokens ? configured : room});
}

std::int64_t CountLogprobs(const Request& request) {
  const auto per_position = [](std::optional<int> top) -> std::int64_t {
    return top.value_or(-1) + 1;
  };
  return (per_position(request.logprobs) + Count(request.logprob_token_ids)) *
             request.stopping.max_tokens +
         per_position(request.prompt_logprobs) * Count(request.prompt.tokens);
}

}  // namespace

void Generation::Constrain() {
  if (start_grammar) choices.set_grammar(start_grammar());
  for (const auto& [start, prompts] : prompt_grammars) {
    const std::shared_ptr<const GrammarState> state = start();
    for (const int prompt : prompts) choices.set_grammar(prompt, state);
  }
}

bool TruncatePrompt(const GenerationSpec& spec, int max_model_len, PromptFrame frame,
                    std::vector<TokenId>& prompt) {
  const auto [requested, keep_first] = spec.truncation;
  if (!requested) return false;
  const int keep =
      *requested == -1 ? std::max(1, max_model_len - spec.max_tokens.value_or(1)) : *requested;
  const int excess = Count(prompt) - keep;
  if (excess <= 0) return false;
  if (frame.before + frame.after > keep) frame = {};
  const auto first = prompt.begin() + (keep_first ? keep - frame.after : frame.before);
  prompt.erase(first, first + excess);
  prompt.shrink_to_fit();
  return true;
}

Choices MakeChoices(GenerationSpec& spec, const ApiContext& context) {
  if (std::int64_t{Count(spec.prompts)} * spec.n > limit::kChoices) {
    throw RequestError("n", "{} prompts with n = {} make more than {} choices. Split the request.",
                       spec.prompts.size(), spec.n, limit::kChoices);
  }
  spec.options.cache_key.client = context.client;
  Choices choices(spec.options, spec.n);
  std::int64_t items = 0;
  std::int64_t logprobs = 0;
  for (std::vector<TokenId>& prompt : spec.prompts) {
    TruncatePrompt(spec, context.limits.max_model_len, {}, prompt);
    Request request = spec.options;
    request.prompt.tokens = prompt;
    request.stopping.max_tokens = MaxTokens(Count(prompt), spec, context);
    Validate(request, context.limits);

    items += CountItems(request) * spec.n;
    if (items > limit::kInputItems) {
      throw RequestError("n",
                         "The prompts, lists of ids and bytes of stop strings, counted for every "
                         "choice, come to more than {} items. Split the request.",
                         limit::kInputItems);
    }
    logprobs += CountLogprobs(request) * spec.n;
    if (logprobs > limit::kLogprobs) {
      throw RequestError("logprobs",
                         "The reply could hold more than {} log-probabilities. Ask for fewer, or "
                         "lower `max_tokens` or `n`.",
                         limit::kLogprobs);
    }
    choices.Add(std::move(request));
  }
  return choices;
}

}  // namespace lockstep
