// The markups of Hy3, with a newline after each element. Its preview has the tags as they stand
// here, and the release ends each with ":opensource". The model reasons if the prompt opens
// <think>.
//
//   <tool_calls><tool_call>NAME<tool_sep>
//   <arg_key>KEY</arg_key><arg_value>VALUE</arg_value></tool_call></tool_calls>

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/tagged_reasoning.h"
#include "protocol/dialects/shared/xml_calls.h"

namespace lockstep {

const CallMarkup& Hy3PreviewCalls() {
  static const XmlCalls markup({.id = 8, .names = {"hy_v3"}, .family = "hy_v3"},
                               {.tags = {.form = XmlTags::Form::kPairs,
                                         .function = "<tool_call>",
                                         .function_end = "</tool_call>",
                                         .parameter = "<arg_key>",
                                         .parameter_end = "</arg_value>",
                                         .name_end = "<tool_sep>",
                                         .key_end = "</arg_key>",
                                         .value = "<arg_value>"},
                                .section = "<tool_calls>",
                                .section_end = "</tool_calls>"},
                               {.open = "<tool_calls>\n", .close = "\n</tool_calls>"});
  return markup;
}

const CallMarkup& Hy3Calls() {
  static const XmlCalls markup(
      {.id = 9, .names = {"hy_v3"}, .family = "hy_v3", .token = "<tool_call:opensource>"},
      {.tags = {.form = XmlTags::Form::kPairs,
                .function = "<tool_call:opensource>",
                .function_end = "</tool_call:opensource>",
                .parameter = "<arg_key:opensource>",
                .parameter_end = "</arg_value:opensource>",
                .name_end = "<tool_sep:opensource>",
                .key_end = "</arg_key:opensource>",
                .value = "<arg_value:opensource>"},
       .section = "<tool_calls:opensource>",
       .section_end = "</tool_calls:opensource>"},
      {.open = "<tool_calls:opensource>\n", .close = "\n</tool_calls:opensource>"});
  return markup;
}

const ReasoningMarkup& Hy3PreviewReasoning() {
  static const TaggedReasoning markup(
      {.id = 5, .names = {"hy_v3"}, .family = "hy_v3"},
      {.open = "<think>", .close = "</think>", .when = TaggedReasoning::When::kIfAsked});
  return markup;
}

const ReasoningMarkup& Hy3Reasoning() {
  static const TaggedReasoning markup(
      {.id = 6, .names = {"hy_v3"}, .family = "hy_v3", .token = "<think:opensource>"},
      {.open = "<think:opensource>",
       .close = "</think:opensource>",
       .when = TaggedReasoning::When::kIfAsked});
  return markup;
}

}  // namespace lockstep
