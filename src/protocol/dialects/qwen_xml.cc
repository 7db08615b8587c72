// The calls of Qwen3-Coder, Qwen3.5 and Qwen4:
//
//   <tool_call>\n<function=NAME>\n<parameter=KEY>\nVALUE\n</parameter>\n</function>\n</tool_call>
//
// Seed-OSS has <seed:tool_call> around the same, and reasons within <seed:think>.

#include <utility>

#include <fmt/core.h>

#include "protocol/chat/turn.h"
#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/structural_tag.h"
#include "protocol/dialects/shared/tagged_calls.h"
#include "protocol/dialects/shared/tagged_reasoning.h"
#include "protocol/parsers/xml_call.h"

namespace lockstep {
namespace {

class QwenXmlMarkup final : public TaggedCalls {
 public:
  struct Variant {
    std::string_view open = "<tool_call>";
    std::string_view close = "</tool_call>";
    bool open_is_optional = true;
    bool python = false;  // Arrays and objects may be Python's literals.
  };

  QwenXmlMarkup(int id, std::vector<std::string_view> names, const Variant& variant, CallList list)
      : TaggedCalls({.id = id,
                     .names = std::move(names),
                     .guarded_tags = {variant.open, variant.close},
                     .family = "qwen_xml"},
                    {.open = variant.open,
                     .close = variant.close,
                     .body_starts = {kQwenXmlTags.function},
                     .open_is_optional = variant.open_is_optional,
                     .body_markers = kQwenXmlTags.Markers()},
                    list) {
    body_tags_.python = variant.python;
  }

  bool IsShownIn(const ShownCall& prompt) const override {
    return prompt.Has(fmt::format("{}<function=probe_call1><parameter=a>", tags().open));
  }

  std::unique_ptr<CallReader> ReadBody(std::string opening, const OutputSyntax& syntax,
                                       PartSink& out) const override {
    return std::make_unique<XmlCallReader>(std::move(opening), body_tags_, tags().close, syntax,
                                           out);
  }

 private:
  std::string TagFor(const Tool& tool) const override {
    return structural::Tag(fmt::format("{}\n<function={}>\n", tags().open, tool.name),
                           structural::Arguments(tool, "qwen_xml"),
                           fmt::format("</function>\n{}", tags().close));
  }

  void WriteCall(const PastCall& call, PromptText& out) const override {
    out.Append(tags().open).Append("\n<function=").Append(call.name, Author::kModel).Append(">\n");
    WriteParameters(call.arguments, out);
    out.Append("</function>\n").Append(tags().close);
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

  XmlTags body_tags_ = kQwenXmlTags;
};

}  // namespace

const CallMarkup& QwenXmlCalls() {
  static const QwenXmlMarkup markup(/*id=*/2, {"qwen3_coder", "qwen3_xml"}, {}, {});
  return markup;
}

// Qwen4 opens each call with its token, so a function's tag without that is text.
const CallMarkup& Qwen4Calls() {
  static const QwenXmlMarkup markup(/*id=*/21, {"qwen4"}, {.open_is_optional = false},
                                    {.separator = ""});
  return markup;
}

// Its template prints the values of earlier calls as Python does.
const CallMarkup& SeedOssCalls() {
  static const QwenXmlMarkup markup(
      /*id=*/25, {"seed_oss"},
      {.open = "<seed:tool_call>", .close = "</seed:tool_call>", .python = true}, {});
  return markup;
}

// Its template ignores `enable_thinking`. A `thinking_budget` of 0 closes the reasoning in the
// prompt.
const ReasoningMarkup& SeedOssReasoning() {
  static const TaggedReasoning markup(
      {.id = 15, .names = {"seed_oss"}},
      {.open = "<seed:think>", .close = "</seed:think>", .ended_by_call = true});
  return markup;
}

}  // namespace lockstep
