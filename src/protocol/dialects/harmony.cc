// Harmony, the format of gpt-oss. A reply is a series of messages, each of which is a header,
// <|message|>, a body, and <|end|>, <|call|> or <|return|>. The prompt has begun the first header.
//
//   <|channel|>analysis<|message|>REASONING<|end|>
//   <|start|>assistant<|channel|>commentary to=functions.NAME<|message|>{...}<|call|>
//   <|start|>assistant<|channel|>final<|message|>ANSWER<|return|>

#include "protocol/dialects/harmony.h"

#include <string>
#include <utility>

#include "protocol/chat/chat_prompt.h"
#include "protocol/chat/turn.h"
#include "protocol/dialects/harmony_prompt.h"
#include "protocol/dialects/harmony_tools.h"
#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/separate_messages.h"
#include "protocol/dialects/shared/structural_tag.h"
#include "text/tokenizer.h"

namespace lockstep {
namespace {

constexpr std::string_view kFunctions = "functions.";
constexpr std::string_view kAnswerHeader = "<|channel|>final<|message|>";

class HarmonyParser final : public SeparateMessageParser {
 public:
  HarmonyParser(const OutputSyntax& syntax, PartSink& next)
      : SeparateMessageParser({.headers = {harmony::kStart, harmony::kChannel},
                               .body = harmony::kMessage,
                               .ends = {harmony::kEnd, harmony::kCall, harmony::kReturn},
                               .others = {harmony::kConstrain}},
                              syntax, next),
        offered_(syntax.types.get()),
        reads_calls_(syntax.calls == &HarmonyCalls() || syntax.other_calls == &HarmonyCalls()) {}

 private:
  Body ReadHeader(std::string_view header) override {
    const std::string_view recipient = WordAfter(kRecipient, header);
    // The model sometimes leaves the namespace off the name of an offered function.
    const bool prefixed = recipient.starts_with(kFunctions) && recipient != kFunctions;
    const bool to_function =
        prefixed || (recipient != "assistant" && offered_ != nullptr && offered_->Has(recipient));
    if (to_function && reads_calls_) {
      Emit(Part::kCallName, recipient.substr(prefixed ? kFunctions.size() : 0));
      return Body::kArguments;
    }
    // A message to a built-in tool, which nobody here runs, is part of the model's thinking.
    const std::string_view channel = WordAfter(harmony::kChannel, header);
    if (channel == "analysis" || (!to_function && !recipient.empty() && recipient != "assistant")) {
      return Body::kReasoning;
    }
    return channel == "final" ? Body::kAnswer : Body::kContent;
  }

  const ParameterTypes* offered_;  // Null if no function is offered.
  bool reads_calls_;
};

class HarmonyReasoningMarkup final : public ReasoningMarkup {
 public:
  HarmonyReasoningMarkup() : ReasoningMarkup({.id = 3, .names = {"openai_gptoss"}}) {}

  std::unique_ptr<OutputParser> MakeParser(const OutputSyntax& syntax,
                                           PartSink& next) const override {
    return std::make_unique<HarmonyParser>(syntax, next);
  }

  bool StartsInAnswer(const ReplyOpening& opening) const override { return opening.continues; }

  bool IsSpeltIn(std::string_view constraint) const override {
    return constraint.find("channel") != std::string_view::npos;
  }

  std::vector<ReasoningGate> Gates(const GateOptions& options, const OutputSyntax& /*syntax*/,
                                   const Tokenizer& tokenizer) const override {
    return MessageGates("<|channel|>analysis<|message|>", harmony::kEnd, kAnswerHeader, options,
                        tokenizer);
  }

  std::vector<std::string_view> stop_markers() const override {
    return {harmony::kCall, harmony::kReturn};
  }

  const CallMarkup* calls() const override { return &HarmonyCalls(); }
};

class HarmonyCallMarkup final : public CallMarkup {
 public:
  HarmonyCallMarkup() : CallMarkup({.id = 4, .names = {"openai"}}) {}

  bool IsShownIn(const ShownCall& prompt) const override {
    return prompt.Has("to=functions.probe_call1");
  }

  // The stage for reasoning reads all messages, calls included.
  std::unique_ptr<OutputParser> MakeParser(const OutputSyntax& /*syntax*/,
                                           PartSink& /*next*/) const override {
    return nullptr;
  }

  // The grammar begins after "<|start|>assistant". A call ends the reply, so there is at most one.
  std::string Grammar(const AllowedCalls& allowed) const override {
    std::vector<std::string> messages;
    for (const Tool& tool : allowed.tools) {
      // The model writes the first header, and its template the second.
      const std::string header = structural::Either(
          {structural::Text("<|channel|>commentary to=functions." + tool.name +
                            " <|constrain|>json"),
           structural::Text(" to=functions." + tool.name + "<|channel|>commentary json")});
      messages.push_back(structural::Sequence(
          {header, structural::Text(harmony::kMessage), structural::Arguments(tool)}));
    }
    if (!allowed.forced)
      messages.push_back(
          structural::Sequence({structural::Text(kAnswerHeader), structural::kAnyText}));
    return structural::Either(messages);
  }

  std::string CallsOrAnswer(const AllowedCalls& allowed, std::string_view schema) const override {
    return structural::Either(
        {Grammar(allowed),
         structural::Sequence({structural::Text(kAnswerHeader), structural::Value(schema)})});
  }

  const ReasoningMarkup* reasoning() const override { return &HarmonyReasoning(); }

  PromptText WriteTools(const Json& tools) const override {
    PromptText out;
    out.Append(HarmonyNamespace(Field(&tools, "tools")), Author::kUser).Append("\n");
    return out;
  }

 private:
  void WriteCall(const PastCall& call, PromptText& out) const override {
    out.Append("<|channel|>commentary to=functions.").Append(call.name, Author::kModel);
    out.Append(harmony::kMessage).Append(SpacedJson(call.arguments), Author::kModel);
    out.Append(harmony::kCall);
  }
};

class HarmonyPromptWriter final : public PromptWriter {
 public:
  std::string_view name() const override { return "Harmony"; }

  // gpt-oss's template only approximates Harmony. One that writes another format is a fine-tune's.
  bool Suits(const TokenizerConfig& config, const Tokenizer* tokenizer,
             const CallMarkup* templated) const override {
    if (config.model_type != "gpt_oss") return false;
    if (templated == &HarmonyCalls()) return true;
    const auto source = config.chat_templates.find("default");
    const bool writes_other = source != config.chat_templates.end() &&
                              source->second.find(harmony::kChannel) == std::string::npos;
    return !writes_other && tokenizer != nullptr && tokenizer->Find(harmony::kChannel);
  }

  const CallMarkup& calls(const TokenizerConfig& /*config*/) const override {
    return HarmonyCalls();
  }

  std::string_view markers() const override {
    return "<|start|><|channel|><|constrain|><|message|><|end|><|call|><|return|>"
           "<|startoftext|><|endoftext|>";
  }

  PromptText Write(const Conversation& conversation, const Json& variables,
                   const PromptSetting& setting) const override {
    return WriteHarmony(conversation, Field(variables),
                        setting.options.harmony_system_instructions);
  }
};

}  // namespace

const PromptWriter& HarmonyPrompts() {
  static const HarmonyPromptWriter writer;
  return writer;
}

const ReasoningMarkup& HarmonyReasoning() {
  static const HarmonyReasoningMarkup markup;
  return markup;
}

const CallMarkup& HarmonyCalls() {
  static const HarmonyCallMarkup markup;
  return markup;
}

}  // namespace lockstep
