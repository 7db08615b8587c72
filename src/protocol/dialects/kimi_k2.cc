// The calls of Kimi K2. A call's header is its id, which holds the name and counts the
// conversation's calls.
//
//   <|tool_calls_section_begin|><|tool_call_begin|>functions.NAME:0
//   <|tool_call_argument_begin|>{...}<|tool_call_end|><|tool_calls_section_end|>

#include <fmt/core.h>

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/headed_calls.h"
#include "protocol/dialects/shared/structural_tag.h"

namespace lockstep {
namespace {

class KimiMarkup final : public HeadedCalls {
 public:
  KimiMarkup()
      : HeadedCalls({.id = 14, .names = {"kimi_k2"}, .hints = {kSection}},
                    {.section = kSection,
                     .section_end = "<|tool_calls_section_end|>",
                     .call = kCall,
                     .call_end = kCallEnd,
                     .before_name = kPrefix,
                     .after_name = ":0<|tool_call_argument_begin|>",
                     .find_name = FindName}) {}

  // Some templates print the client's id, and no name.
  bool IsShownIn(const ShownCall& prompt) const override {
    return prompt.Has(R"(<|tool_call_argument_begin|>{"a":"probe_value1"}<|tool_call_end|>)");
  }

  std::optional<std::string> NewCallId(std::string_view name, int earlier) const override {
    return fmt::format("{}{}:{}", kPrefix, name, earlier);
  }

  std::string_view id_prefix() const override { return kPrefix; }

 private:
  static constexpr std::string_view kSection = "<|tool_calls_section_begin|>";
  static constexpr std::string_view kCall = "<|tool_call_begin|>";
  static constexpr std::string_view kArguments = "<|tool_call_argument_begin|>";
  static constexpr std::string_view kCallEnd = "<|tool_call_end|>";
  static constexpr std::string_view kPrefix = "functions.";

  static std::string_view FindName(std::string_view header) {
    if (!header.ends_with(kArguments)) return {};
    header.remove_suffix(kArguments.size());
    if (header.starts_with(kPrefix)) header.remove_prefix(kPrefix.size());
    return header.substr(0, header.rfind(':'));
  }

  std::string TagFor(const Tool& tool) const override {
    return structural::Tag(
        fmt::format("{}{}{}:", kCall, kPrefix, BareName(tool)),
        structural::Sequence({structural::Pattern("[0-9]{1,5}"), structural::Text(kArguments),
                              structural::Arguments(tool)}),
        kCallEnd);
  }
};

}  // namespace

const CallMarkup& KimiK2Calls() {
  static const KimiMarkup markup;
  return markup;
}

}  // namespace lockstep
