// Qwen3's reasoning: <think>TEXT</think>. The model often goes on to a call without the closing
// tag.

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/tagged_reasoning.h"

namespace lockstep {

const ReasoningMarkup& Qwen3Reasoning() {
  static const TaggedReasoning markup({.id = 1, .names = {"qwen3"}},
                                      {.open = "<think>",
                                       .close = "</think>",
                                       .when = TaggedReasoning::When::kUnlessDisabled,
                                       .ended_by_call = true});
  return markup;
}

}  // namespace lockstep
