// The calls of Hermes, Qwen2.5 and Qwen3:
//
//   <tool_call>\n{"name": NAME, "arguments": {...}}\n</tool_call>
//
// SmolLM2 puts a list of such objects between the tags, which is read too.

#include <utility>

#include <fmt/core.h>

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/structural_tag.h"
#include "protocol/dialects/shared/tagged_calls.h"
#include "protocol/parsers/json_call.h"
#include "protocol/parsers/xml_call.h"

namespace lockstep {
namespace {

class HermesMarkup final : public TaggedCalls {
 public:
  // A model that lapses into XML between the tags makes no call, but the client gets all the text.
  HermesMarkup()
      : TaggedCalls({.id = 1, .names = {"hermes"}, .guarded_tags = {kOpen, kClose}},
                    {.open = kOpen,
                     .close = kClose,
                     .body_starts = {"{", "["},
                     .body_markers = kQwenXmlTags.Markers()}) {}

  bool IsShownIn(const ShownCall& prompt) const override {
    return prompt.Has(R"(<tool_call>{"name":"probe_call1")");
  }

  std::unique_ptr<CallReader> ReadBody(std::string opening, const OutputSyntax& /*syntax*/,
                                       PartSink& out) const override {
    if (opening.ends_with('['))
      return std::make_unique<JsonCallListReader>(std::move(opening), out);
    return std::make_unique<JsonCallReader>(std::move(opening), /*name_suffices=*/true, out);
  }

 private:
  static constexpr std::string_view kOpen = "<tool_call>";
  static constexpr std::string_view kClose = "</tool_call>";

  std::string TagFor(const Tool& tool) const override {
    return structural::Tag(
        fmt::format("<tool_call>\n{{\"name\": {}, \"arguments\": ", structural::Quoted(tool.name)),
        structural::Arguments(tool), "}\n</tool_call>");
  }

  void WriteCall(const PastCall& call, PromptText& out) const override {
    out.Append("<tool_call>\n").Append(call.ToJson("arguments"), Author::kModel);
    out.Append("\n</tool_call>");
  }
};

}  // namespace

const CallMarkup& HermesCalls() {
  static const HermesMarkup markup;
  return markup;
}

}  // namespace lockstep
