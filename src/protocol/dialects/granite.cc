// The markups of Granite 3. Its version 3.1 opens the list with <tool_call>, and Granite 4 writes
// Hermes's calls.
//
//   Here is my thought process:REASONING Here is my response:ANSWER
//   <|tool_call|>[{"name": NAME, "arguments": {...}}, ...]

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/listed_calls.h"
#include "protocol/dialects/shared/tagged_reasoning.h"

namespace lockstep {

const CallMarkup& GraniteCalls() {
  static const ListedCalls markup(
      {.id = 24,
       .names = {"granite"},
       .guarded_tags = {"<|tool_call|>"},
       .hints = {"<|tool_call|>", "<|start_of_role|>"}},
      {.open = "<|tool_call|>", .body_starts = {"["}, .other_open = "<tool_call>"},
      {.open = "<|tool_call|>[", .separator = ", ", .close = "]"});
  return markup;
}

const ReasoningMarkup& GraniteReasoning() {
  static const TaggedReasoning markup({.id = 14, .names = {"granite"}},
                                      {.open = "Here is my thought process:",
                                       .close = "Here is my response:",
                                       .when = TaggedReasoning::When::kIfAsked,
                                       .optional = true});
  return markup;
}

}  // namespace lockstep
