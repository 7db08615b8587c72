// The markups of Gemma 4. The model may answer without reasoning.
//
//   <|channel>thought\nREASONING<channel|>
//   <|tool_call>call:NAME{KEY:<|"|>TEXT<|"|>,KEY:[1,true]}<tool_call|>

#include <utility>

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/structural_tag.h"
#include "protocol/dialects/shared/tagged_calls.h"
#include "protocol/dialects/shared/tagged_reasoning.h"
#include "protocol/parsers/gemma_call.h"
#include "text/gemma_literal.h"

namespace lockstep {
namespace {

class Gemma4Markup final : public TaggedCalls {
 public:
  Gemma4Markup()
      : TaggedCalls({.id = 11, .names = {"gemma4"}, .guarded_tags = {kOpen, kClose, kGemmaQuote}},
                    {.open = kOpen, .close = kClose, .body_markers = {kGemmaQuote}},
                    {.separator = ""}) {}

  bool IsShownIn(const ShownCall& prompt) const override {
    return prompt.Has("<|tool_call>call:probe_call1{");
  }

  std::unique_ptr<CallReader> ReadBody(std::string opening, const OutputSyntax& syntax,
                                       PartSink& out) const override {
    return std::make_unique<GemmaCallReader>(std::move(opening), *syntax.types, out);
  }

 private:
  static constexpr std::string_view kOpen = "<|tool_call>";
  static constexpr std::string_view kClose = "<tool_call|>";

  std::string TagFor(const Tool& tool) const override {
    return structural::Tag("<|tool_call>call:" + BareName(tool),
                           structural::Arguments(tool, "gemma"), kClose);
  }

  void WriteCall(const PastCall& call, PromptText& out) const override {
    out.Append(kOpen).Append("call:").Append(call.name, Author::kModel);
    AppendGemmaLiteral(call.arguments, out);
    out.Append(kClose);
  }
};

}  // namespace

const CallMarkup& Gemma4Calls() {
  static const Gemma4Markup markup;
  return markup;
}

const ReasoningMarkup& Gemma4Reasoning() {
  static const TaggedReasoning markup({.id = 7, .names = {"gemma4"}}, {.open = "<|channel>",
                                                                       .close = "<channel|>",
                                                                       .label = "thought\n",
                                                                       .optional = true,
                                                                       .ended_by_call = true,
                                                                       .recurs = true,
                                                                       .quote = kGemmaQuote,
                                                                       .padding = ""});
  return markup;
}

}  // namespace lockstep
