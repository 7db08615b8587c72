// The markups of GLM-4.5 to GLM-5, and the calls of Laguna. GLM-4.5 and 4.6 end each element with a
// newline.
//
//   <tool_call>NAME<arg_key>KEY</arg_key><arg_value>VALUE</arg_value></tool_call>

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/tagged_reasoning.h"
#include "protocol/dialects/shared/xml_calls.h"

namespace lockstep {
namespace {

constexpr XmlTags kGlmTags{.form = XmlTags::Form::kPairs,
                           .function = "<tool_call>",
                           .function_end = "</tool_call>",
                           .parameter = "<arg_key>",
                           .parameter_end = "</arg_value>",
                           .key_end = "</arg_key>",
                           .value = "<arg_value>"};

}  // namespace

const CallMarkup& Glm45Calls() {
  static const XmlCalls markup({.id = 6, .names = {"glm45"}, .family = "glm"}, {.tags = kGlmTags},
                               {});
  return markup;
}

const CallMarkup& Glm47Calls() {
  static const XmlCalls markup({.id = 7, .names = {"glm47", "poolside_v1"}, .family = "glm"},
                               {.tags = kGlmTags, .gap = ""}, {.separator = ""});
  return markup;
}

// Kimi K2 and Qwen4 reason alike.
const ReasoningMarkup& GlmReasoning() {
  static const TaggedReasoning markup({.id = 4, .names = {"glm45", "glm47", "kimi_k2", "qwen4"}},
                                      {.open = "<think>",
                                       .close = "</think>",
                                       .when = TaggedReasoning::When::kUnlessDeclined,
                                       .ended_by_call = true,
                                       .padding = "\n"});
  return markup;
}

}  // namespace lockstep
