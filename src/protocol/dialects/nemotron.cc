// The calls of Nemotron Nano 2, and the reasoning of Nemotron 3, whose calls are Qwen's XML.
//
//   <TOOLCALL>[{"name": NAME, "arguments": {...}}, ...]</TOOLCALL>

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/listed_calls.h"
#include "protocol/dialects/shared/tagged_reasoning.h"

namespace lockstep {

const CallMarkup& NemotronJsonCalls() {
  static const ListedCalls markup(
      {.id = 22, .names = {"nemotron_json"}, .guarded_tags = {"<TOOLCALL>", "</TOOLCALL>"}},
      {.open = "<TOOLCALL>", .close = "</TOOLCALL>", .body_starts = {"["}},
      {.open = "<TOOLCALL>[", .separator = ", ", .close = "]</TOOLCALL>"});
  return markup;
}

const ReasoningMarkup& NemotronReasoning() {
  static const TaggedReasoning markup({.id = 13, .names = {"nemotron_v3", "nano_v3", "super_v3"}},
                                      {.open = "<think>",
                                       .close = "</think>",
                                       .when = TaggedReasoning::When::kUnlessDisabled,
                                       .ended_by_call = true,
                                       .can_stand_in = true,
                                       .padding = "\n"});
  return markup;
}

}  // namespace lockstep
