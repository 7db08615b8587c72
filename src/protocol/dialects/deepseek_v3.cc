// The markups of DeepSeek V3 and later. In V3, R1 and V3.1, all calls stand within
// <｜tool▁calls▁begin｜> and <｜tool▁calls▁end｜>. V3.2 has XML, with a newline after each element.
//
//   V3:   <｜tool▁call▁begin｜>function<｜tool▁sep｜>NAME\n```json\n{...}\n```<｜tool▁call▁end｜>
//   V3.1: <｜tool▁call▁begin｜>NAME<｜tool▁sep｜>{...}<｜tool▁call▁end｜>
//   V3.2: <｜DSML｜function_calls><｜DSML｜invoke name="NAME">
//         <｜DSML｜parameter name="KEY" string="true">VALUE</｜DSML｜parameter>
//         </｜DSML｜invoke></｜DSML｜function_calls>

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/headed_calls.h"
#include "protocol/dialects/shared/tagged_reasoning.h"
#include "protocol/dialects/shared/xml_calls.h"

namespace lockstep {
namespace {

constexpr std::string_view kDeepSeekSeparator = "<｜tool▁sep｜>";

std::string_view DeepSeekV3Name(std::string_view header) {
  const std::size_t at = header.find(kDeepSeekSeparator);
  if (at == std::string_view::npos) return {};
  header.remove_prefix(at + kDeepSeekSeparator.size());
  return header.substr(0, header.find("```"));
}

std::string_view DeepSeekV31Name(std::string_view header) {
  if (!header.ends_with(kDeepSeekSeparator)) return {};
  return header.substr(0, header.size() - kDeepSeekSeparator.size());
}

constexpr HeadedCalls::Layout kDeepSeekV31Layout{.section = "<｜tool▁calls▁begin｜>",
                                                 .section_end = "<｜tool▁calls▁end｜>",
                                                 .call = "<｜tool▁call▁begin｜>",
                                                 .call_end = "<｜tool▁call▁end｜>",
                                                 .after_name = kDeepSeekSeparator,
                                                 .find_name = DeepSeekV31Name};

HeadedCalls::Layout DeepSeekV3Layout() {
  HeadedCalls::Layout layout = kDeepSeekV31Layout;
  layout.before_name = "function<｜tool▁sep｜>";
  layout.after_name = "\n```json\n";
  layout.after_arguments = "\n```";
  layout.separator = "\n";
  layout.find_name = DeepSeekV3Name;
  return layout;
}

}  // namespace

const CallMarkup& DeepSeekV3Calls() {
  static const HeadedCalls markup(
      {.id = 16, .names = {"deepseek_v3"}, .hints = {kDeepSeekSeparator, "```json"}},
      DeepSeekV3Layout());
  return markup;
}

const CallMarkup& DeepSeekV31Calls() {
  static const HeadedCalls markup(
      {.id = 17, .names = {"deepseek_v31"}, .hints = {kDeepSeekSeparator}}, kDeepSeekV31Layout);
  return markup;
}

const CallMarkup& DeepSeekV32Calls() {
  static const XmlCalls markup(
      {.id = 18, .names = {"deepseek_v32"}},
      {.tags = {.form = XmlTags::Form::kAttributes,
                .function = "<｜DSML｜invoke name=",
                .function_end = "</｜DSML｜invoke>",
                .parameter = "<｜DSML｜parameter name=",
                .parameter_end = "</｜DSML｜parameter>",
                .states_types = true},
       .section = "<｜DSML｜function_calls>",
       .section_end = "</｜DSML｜function_calls>"},
      {.open = "<｜DSML｜function_calls>\n", .close = "\n</｜DSML｜function_calls>"});
  return markup;
}

// Laguna reasons alike.
const ReasoningMarkup& DeepSeekV3Reasoning() {
  static const TaggedReasoning markup(
      {.id = 11, .names = {"deepseek_v3", "poolside_v1"}},
      {.open = "<think>", .close = "</think>", .when = TaggedReasoning::When::kIfAsked});
  return markup;
}

}  // namespace lockstep
