// The calls of Qwen3-Coder, Qwen3.5 and Qwen4:
//
//   <tool_call>\n<function=NAME>\n<parameter=KEY>\nVALUE\n</parameter>\n</function>\n</tool_call>

#include <utility>

#include "protocol/chat/turn.h"
#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/structural_tag.h"
#include "protocol/dialects/shared/tagged_calls.h"
#include "protocol/parsers/xml_call.h"

namespace lockstep {
namespace {

class QwenXmlMarkup final : public TaggedCalls {
 public:
  QwenXmlMarkup(int id, std::vector<std::string_view> names, bool open_is_optional, CallList list)
      : TaggedCalls({.id = id,
                     .names = std::move(names),
                     .guarded_tags = {kOpen, kClose},
                     .family = "qwen_xml"},
                    {.open = kOpen,
                     .close = kClose,
                     .body_starts = {kQwenXmlTags.function},
                     .open_is_optional = open_is_optional,
                     .body_markers = kQwenXmlTags.Markers()},
                    list) {}

  bool IsShownIn(const ShownCall& prompt) const override {
    return prompt.Has("<function=probe_call1><parameter=a>");
  }

  std::unique_ptr<CallReader> ReadBody(std::string opening, const OutputSyntax& syntax,
                                       PartSink& out) const override {
    return std::make_unique<XmlCallReader>(std::move(opening), kQwenXmlTags, kClose, *syntax.types,
                                           out);
  }

 private:
  static constexpr std::string_view kOpen = "<tool_call>";
  static constexpr std::string_view kClose = "</tool_call>";

  std::string TagFor(const Tool& tool) const override {
    return structural::Tag("<tool_call>\n<function=" + tool.name + ">\n",
                           structural::Arguments(tool, "qwen_xml"), "</function>\n</tool_call>");
  }

  void WriteCall(const PastCall& call, PromptText& out) const override {
    out.Append("<tool_call>\n<function=").Append(call.name, Author::kModel).Append(">\n");
    WriteParameters(call.arguments, out);
    out.Append("</function>\n</tool_call>");
  }

  static void WriteParameters(const Json& arguments, PromptText& out) {
    if (!arguments.is_object()) {
      out.Append(SpacedJson(arguments), Author::kModel).Append("\n");
      return;
    }
    for (const auto& [key, value] : arguments.get_ref<const Json::object_t&>()) {
      out.Append("<parameter=").Append(key, Author::kModel).Append(">\n");
      out.Append(value.is_string() ? value.get<std::string>() : SpacedJson(value), Author::kModel);
      out.Append("\n</parameter>\n");
    }
  }
};

}  // namespace

const CallMarkup& QwenXmlCalls() {
  static const QwenXmlMarkup markup(/*id=*/2, {"qwen3_coder", "qwen3_xml"},
                                    /*open_is_optional=*/true, {});
  return markup;
}

// Qwen4 opens each call with its token, so a function's tag without that is text.
const CallMarkup& Qwen4Calls() {
  static const QwenXmlMarkup markup(/*id=*/21, {"qwen4"}, /*open_is_optional=*/false,
                                    {.separator = ""});
  return markup;
}

}  // namespace lockstep
