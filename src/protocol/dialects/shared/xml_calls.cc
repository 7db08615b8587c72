#include "protocol/dialects/shared/xml_calls.h"

#include <utility>

#include <fmt/format.h>

#include "protocol/chat/turn.h"
#include "protocol/dialects/shared/structural_tag.h"
#include "text/python_literal.h"

namespace lockstep {
namespace {

MarkupInfo WithXmlTags(MarkupInfo info, const XmlCalls::Layout& layout) {
  info.guarded_tags = layout.tags.Markers();
  info.guarded_tags.insert(info.guarded_tags.end(), {layout.section, layout.section_end});
  return info;
}

TaggedCalls::Tags OuterTags(const XmlCalls::Layout& layout) {
  const XmlTags& tags = layout.tags;
  if (layout.section.empty()) {
    return {.open = tags.function, .close = tags.function_end, .body_markers = tags.Markers()};
  }
  return {.open = layout.section,
          .close = layout.section_end,
          .body_starts = {tags.function},
          .open_is_optional = true,
          .body_markers = tags.Markers()};
}

}  // namespace

XmlCalls::XmlCalls(MarkupInfo info, Layout layout, CallList list)
    : TaggedCalls(WithXmlTags(std::move(info), layout), OuterTags(layout), list),
      layout_(std::move(layout)) {}

std::string_view XmlCalls::quote() const {
  return layout_.tags.form == XmlTags::Form::kAttributes ? "\"" : "";
}

std::string XmlCalls::AfterName() const {
  return fmt::format("{}{}", quote().empty() ? layout_.tags.name_end : "\">", layout_.gap);
}

std::string XmlCalls::AfterKey(bool is_string) const {
  const XmlTags& tags = layout_.tags;
  if (quote().empty()) return fmt::format("{}{}{}", tags.key_end, layout_.gap, tags.value);
  return tags.states_types ? fmt::format(R"(" string="{}">)", is_string) : "\">";
}

bool XmlCalls::IsShownIn(const ShownCall& prompt) const {
  const XmlTags& tags = layout_.tags;
  std::string start = fmt::format("{}{}{}probe_call1{}{}", layout_.section, tags.function, quote(),
                                  AfterName(), tags.parameter);
  std::erase_if(start, [](char c) { return c == ' ' || c == '\n'; });
  return prompt.Has(start) && prompt.HasExactly(fmt::format("{}{}a{}probe_value1", tags.parameter,
                                                            quote(), AfterKey(true)));
}

std::unique_ptr<CallReader> XmlCalls::ReadBody(std::string opening, const OutputSyntax& syntax,
                                               PartSink& out) const {
  return std::make_unique<XmlCallReader>(std::move(opening), layout_.tags, layout_.section_end,
                                         syntax, out);
}

// A special token is offered only where its misspelling is not, so a string may not hold even the
// closing tag without its last character. Nor may it hold another tag that could end it.
std::string XmlCalls::TagFor(const Tool& tool) const {
  using structural::Quoted;
  const XmlTags& tags = layout_.tags;
  std::vector excludes{Quoted(tags.parameter_end.substr(0, tags.parameter_end.size() - 1))};
  for (const std::string_view excluded : layout_.excludes) excludes.push_back(Quoted(excluded));
  for (const std::string_view tag : {tags.parameter, tags.function_end, layout_.section_end}) {
    if (tags.end_is_optional && !tag.empty()) excludes.push_back(Quoted(tag));
  }
  if (tags.cdata) excludes.push_back(Quoted("<![CDATA["));
  const std::string parameters = fmt::format(
      R"({{"type":"xml_parameters","json_schema":{},"begin":{},"key_end":{},"string_key_end":{},)"
      R"("end":{},"separator":{},"excludes":[{}],"cdata":{},"python":{}}})",
      tool.schema, Quoted(fmt::format("{}{}", tags.parameter, quote())), Quoted(AfterKey(false)),
      Quoted(AfterKey(true)), Quoted(tags.parameter_end), Quoted(layout_.gap),
      fmt::join(excludes, ","), tags.cdata, tags.python);
  return structural::Tag(
      fmt::format("{}{}{}{}", tags.function, quote(), BareName(tool), AfterName()), parameters,
      tags.function_end);
}

void XmlCalls::WriteCall(const PastCall& call, PromptText& out) const {
  const XmlTags& tags = layout_.tags;
  out.Append(tags.function).Append(quote()).Append(call.name, Author::kModel).Append(AfterName());
  for (const auto& [key, value] : call.arguments.get_ref<const Json::object_t&>()) {
    const std::string text = value.is_string() ? value.get<std::string>()
                             : tags.python     ? PythonLiteral(value)
                                               : SpacedJson(value);
    const bool wraps =
        tags.cdata && value.is_string() && text.find_first_of("<&\n") != std::string::npos;
    out.Append(tags.parameter).Append(quote()).Append(key, Author::kModel);
    out.Append(AfterKey(value.is_string())).Append(wraps ? "<![CDATA[" : "");
    out.Append(text, Author::kModel).Append(wraps ? "]]>" : "");
    out.Append(tags.parameter_end).Append(layout_.gap);
  }
  if (tags.states_types && call.arguments.empty())
    out.Append(layout_.gap);  // As DeepSeek's encoder does.
  out.Append(tags.function_end);
}

}  // namespace lockstep
