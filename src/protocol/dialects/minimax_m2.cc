// The markups of MiniMax M2, with a newline after each element. The model always reasons.
//
//   <minimax:tool_call><invoke name="NAME"><parameter name="KEY">VALUE</parameter></invoke>
//   </minimax:tool_call>

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/tagged_reasoning.h"
#include "protocol/dialects/shared/xml_calls.h"

namespace lockstep {

const CallMarkup& MiniMaxM2Calls() {
  static const XmlCalls markup(
      {.id = 15, .names = {"minimax_m2"}},
      {.tags = {.form = XmlTags::Form::kAttributes,
                .function = "<invoke name=",
                .function_end = "</invoke>",
                .parameter = "<parameter name=",
                .parameter_end = "</parameter>",
                .end_is_optional = true},
       .section = "<minimax:tool_call>",
       .section_end = "</minimax:tool_call>"},
      {.open = "<minimax:tool_call>\n", .close = "\n</minimax:tool_call>"});
  return markup;
}

const ReasoningMarkup& MiniMaxM2Reasoning() {
  static const TaggedReasoning markup(
      {.id = 10, .names = {"minimax_m2"}},
      {.open = "<think>", .close = "</think>", .ended_by_call = true, .padding = "\n\n\n"});
  return markup;
}

}  // namespace lockstep
