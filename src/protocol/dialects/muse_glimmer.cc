// The markups of Muse Glimmer. A reply is a series of messages, and the prompt has begun the first
// header. Each call is a message of its own, with a newline after each element.
//
//    to=self<|message|>REASONING<|eom|>
//   <|start|>assistant to=NAME<|message|><atem:function_calls><atem:invoke name="NAME">
//   <atem:parameter name="KEY">VALUE</atem:parameter></atem:invoke></atem:function_calls><|eom|>
//   <|start|>assistant to=user<|message|>ANSWER<|eot|>

#include <string>

#include "base/error.h"
#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/separate_messages.h"
#include "protocol/dialects/shared/structural_tag.h"
#include "protocol/dialects/shared/xml_calls.h"

namespace lockstep {
namespace {

constexpr std::string_view kMuseCalls = "<atem:function_calls>";
constexpr std::string_view kMuseCallsEnd = "</atem:function_calls>";
constexpr std::string_view kMuseAnswer = " to=user<|message|>";

class MuseParser final : public SeparateMessageParser {
 public:
  MuseParser(const OutputSyntax& syntax, PartSink& next)
      : SeparateMessageParser({.headers = {"<|start|>"},
                               .body = "<|message|>",
                               .ends = {"<|eom|>", "<|eot|>"},
                               .calls_end = kMuseCallsEnd},
                              syntax, next, MakeCallStage(syntax, next)) {}

 private:
  static std::unique_ptr<OutputParser> MakeCallStage(const OutputSyntax& syntax, PartSink& next) {
    const auto& markup = dynamic_cast<const TaggedCalls&>(MuseGlimmerCalls());
    if (syntax.calls != &markup && syntax.other_calls != &markup) return nullptr;
    return markup.TaggedCalls::MakeParser(syntax, next);
  }

  Body ReadHeader(std::string_view header) override {
    const std::string_view recipient = WordAfter(kRecipient, header);
    if (recipient == "self") return Body::kReasoning;
    return recipient.empty() || recipient == "user" ? Body::kAnswer : Body::kCalls;
  }
};

class MuseReasoningMarkup final : public ReasoningMarkup {
 public:
  MuseReasoningMarkup() : ReasoningMarkup({.id = 12, .names = {"muse_glimmer"}}) {}

  std::unique_ptr<OutputParser> MakeParser(const OutputSyntax& syntax,
                                           PartSink& next) const override {
    return std::make_unique<MuseParser>(syntax, next);
  }

  bool StartsInAnswer(const ReplyOpening& opening) const override { return opening.continues; }

  bool IsSpeltIn(std::string_view constraint) const override {
    return constraint.find("to=self") != std::string_view::npos;
  }

  std::vector<ReasoningGate> Gates(const GateOptions& options, const OutputSyntax& /*syntax*/,
                                   const Tokenizer& tokenizer) const override {
    return MessageGates(" to=self<|message|>", "<|eom|>", kMuseAnswer, options, tokenizer);
  }

  std::vector<std::string_view> stop_markers() const override { return {"<|eot|>"}; }

  const CallMarkup* calls() const override { return &MuseGlimmerCalls(); }
};

class MuseCallMarkup final : public XmlCalls {
 public:
  MuseCallMarkup()
      : XmlCalls({.id = 20, .names = {"muse_glimmer"}},
                 {.tags = {.form = XmlTags::Form::kAttributes,
                           .function = "<atem:invoke name=",
                           .function_end = "</atem:invoke>",
                           .parameter = "<atem:parameter name=",
                           .parameter_end = "</atem:parameter>",
                           .names_get_suffixes = true},
                  .section = kMuseCalls,
                  .section_end = kMuseCallsEnd,
                  .excludes = {kMuseCallsEnd}},
                 {.separator = "<|eom|><|start|>assistant"}) {}

  // An answer may quote a call, so MuseParser reads the calls, in the messages to tools alone.
  std::unique_ptr<OutputParser> MakeParser(const OutputSyntax& syntax,
                                           PartSink& next) const override {
    return syntax.reasoning == reasoning() ? nullptr : XmlCalls::MakeParser(syntax, next);
  }

  // The grammar begins after "<|start|>assistant".
  std::string Grammar(const AllowedCalls& allowed) const override {
    const auto message = [this](const Tool& tool) {
      if (tool.name == "self" || tool.name == "user") {
        throw RequestError("tools", "This model cannot call a function that is named {}.",
                           Quote(tool.name));
      }
      return structural::Tag(" to=" + tool.name + std::string(kBodyStart), TagFor(tool), kBodyEnd);
    };
    std::string calls = structural::ListOfCalls(allowed, message, list());
    if (allowed.forced) return calls;
    return structural::Either(
        {calls, structural::Sequence({structural::Text(kMuseAnswer),
                                      R"({"type":"any_text","excludes":["<atem:"]})"})});
  }

  std::string CallsOrAnswer(const AllowedCalls& allowed, std::string_view schema) const override {
    return structural::Either(
        {Grammar(allowed),
         structural::Sequence({structural::Text(kMuseAnswer), structural::Value(schema)})});
  }

  const ReasoningMarkup* reasoning() const override { return &MuseGlimmerReasoning(); }

 private:
  static constexpr std::string_view kBodyStart = "<|message|><atem:function_calls>\n";
  static constexpr std::string_view kBodyEnd = "\n</atem:function_calls>";

  void WriteCall(const PastCall& call, PromptText& out) const override {
    out.Append(" to=").Append(call.name, Author::kModel).Append(kBodyStart);
    XmlCalls::WriteCall(call, out);
    out.Append(kBodyEnd);
  }
};

}  // namespace

const CallMarkup& MuseGlimmerCalls() {
  static const MuseCallMarkup markup;
  return markup;
}

const ReasoningMarkup& MuseGlimmerReasoning() {
  static const MuseReasoningMarkup markup;
  return markup;
}

}  // namespace lockstep
