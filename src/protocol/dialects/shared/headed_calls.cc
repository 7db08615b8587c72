#include "protocol/dialects/shared/headed_calls.h"

#include <utility>

#include <fmt/core.h>

#include "protocol/chat/turn.h"
#include "protocol/dialects/shared/structural_tag.h"

namespace lockstep {
namespace {

MarkupInfo WithHeadedTags(MarkupInfo info, const HeadedCalls::Layout& layout) {
  info.guarded_tags = {layout.section,  layout.section_end, layout.call,
                       layout.call_end, layout.before_name, layout.after_name};
  return info;
}

}  // namespace

HeadedCalls::HeadedCalls(MarkupInfo info, const Layout& layout)
    : TaggedCalls(
          WithHeadedTags(std::move(info), layout),
          {.open = layout.section,
           .close = layout.section_end,
           .body_starts = {layout.call},
           .open_is_optional = true,
           .body_markers = {layout.call, layout.before_name, layout.after_name},
           .body_end = layout.call_end},
          {.open = layout.section, .separator = layout.separator, .close = layout.section_end}),
      layout_(layout) {}

bool HeadedCalls::IsShownIn(const ShownCall& prompt) const {
  return prompt.HasExactly(
      fmt::format("{}{}probe_call1{}", layout_.call, layout_.before_name, layout_.after_name));
}

std::unique_ptr<CallReader> HeadedCalls::ReadBody(std::string opening,
                                                  const OutputSyntax& /*syntax*/,
                                                  PartSink& out) const {
  return std::make_unique<HeadedCallReader>(std::move(opening), layout_.find_name, layout_.call_end,
                                            out);
}

std::string HeadedCalls::TagFor(const Tool& tool) const {
  return structural::Tag(fmt::format("{}{}{}{}", layout_.call, layout_.before_name, BareName(tool),
                                     layout_.after_name),
                         structural::Arguments(tool),
                         fmt::format("{}{}", layout_.after_arguments, layout_.call_end));
}

void HeadedCalls::WriteCall(const PastCall& call, PromptText& out) const {
  out.Append(layout_.call).Append(layout_.before_name).Append(call.name, Author::kModel);
  out.Append(layout_.after_name).Append(SpacedJson(call.arguments), Author::kModel);
  out.Append(layout_.after_arguments).Append(layout_.call_end);
}

}  // namespace lockstep
