// The calls of LFM2 and LFM2.5:
//
//   <|tool_call_start|>[NAME(KEY=LITERAL, KEY=LITERAL), NAME()]<|tool_call_end|>

#include <utility>

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/python_calls.h"
#include "protocol/dialects/shared/tagged_calls.h"
#include "protocol/parsers/python_call.h"

namespace lockstep {
namespace {

class Lfm2Markup final : public TaggedCalls {
 public:
  Lfm2Markup()
      : TaggedCalls(
            {.id = 10,
             .names = {"lfm2"},
             .guarded_tags = {kOpen, kClose},
             .hints = {"List of tools: ", "<|im_start|>"}},
            {.open = kOpen, .close = kClose, .body_starts = {"["}},
            {.open = "<|tool_call_start|>[", .separator = ", ", .close = "]<|tool_call_end|>"}) {}

  bool IsShownIn(const ShownCall& prompt) const override {
    return prompt.Has("<|tool_call_start|>[probe_call1(");
  }

  std::unique_ptr<CallReader> ReadBody(std::string opening, const OutputSyntax& /*syntax*/,
                                       PartSink& out) const override {
    return std::make_unique<PythonCallListReader>(std::move(opening), out);
  }

 private:
  static constexpr std::string_view kOpen = "<|tool_call_start|>";
  static constexpr std::string_view kClose = "<|tool_call_end|>";

  std::string TagFor(const Tool& tool) const override { return PythonCallTag(tool); }

  void WriteCall(const PastCall& call, PromptText& out) const override {
    WritePythonCall(call, out);
  }
};

}  // namespace

const CallMarkup& Lfm2Calls() {
  static const Lfm2Markup markup;
  return markup;
}

}  // namespace lockstep
