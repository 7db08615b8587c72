// DeepSeek-R1's reasoning: <think>TEXT</think>. The model always reasons.

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/tagged_reasoning.h"

namespace lockstep {

const ReasoningMarkup& DeepSeekR1Reasoning() {
  static const TaggedReasoning markup({.id = 2, .names = {"deepseek_r1"}},
                                      {.open = "<think>", .close = "</think>"});
  return markup;
}

}  // namespace lockstep
