// Harmony, the format of gpt-oss. A reply is a series of messages, each of which is a header,
// <|message|>, a body, and <|end|>, <|call|> or <|return|>. The prompt has begun the first header.
//
//   <|channel|>analysis<|message|>REASONING<|end|>
//   <|start|>assistant<|channel|>commentary to=functions.NAME<|message|>{...}<|call|>
//   <|start|>assistant<|channel|>final<|message|>ANSWER<|return|>

#include "protocol/dialects/harmony.h"

#include <array>
#include <string>
#include <utility>

#include "protocol/chat/chat_prompt.h"
#include "protocol/chat/turn.h"
#include "protocol/dialects/harmony_prompt.h"
#include "protocol/dialects/harmony_tools.h"
#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/structural_tag.h"
#include "protocol/parsers/json_text.h"
#include "protocol/parsers/marker_scanner.h"
#include "text/tokenizer.h"

namespace lockstep {
namespace {

constexpr std::string_view kRecipient = " to=";
constexpr std::string_view kFunctions = "functions.";
constexpr std::string_view kAnswerHeader = "<|channel|>final<|message|>";
constexpr std::array kReplyMarkers{harmony::kStart,   harmony::kChannel, harmony::kConstrain,
                                   harmony::kMessage, harmony::kEnd,     harmony::kCall,
                                   harmony::kReturn};

std::string_view WordAfter(std::string_view label, std::string_view header) {
  const std::size_t at = header.find(label);
  if (at == std::string_view::npos) return {};
  header.remove_prefix(at + label.size());
  return header.substr(0, header.find_first_of(" \n<"));
}

class HarmonyParser final : public OutputParser {
 public:
  HarmonyParser(const OutputSyntax& syntax, PartSink& next)
      : OutputParser(next),
        offered_(syntax.types.get()),
        reads_calls_(syntax.calls == &HarmonyCalls() || syntax.other_calls == &HarmonyCalls()),
        state_(syntax.starts_in_answer ? State::kBeforeAnswer : State::kOpening) {}

  void Flush() override { TakeText(scanner_.Release()); }
  bool reasoning() const override { return state_ == State::kReasoning; }
  std::vector<std::string_view> markers() const override {
    return {kReplyMarkers.begin(), kReplyMarkers.end()};
  }

 private:
  enum class State {
    kOpening,
    kHeader,
    kReasoning,
    kContent,
    kBeforeAnswer,
    kJsonAnswer,
    kBeforeCall,
    kCall,
    kAfterCall
  };

  void Take(char byte) override {
    if (state_ == State::kBeforeAnswer) {
      state_ = byte == '{' || byte == '[' || byte == '"' ? State::kJsonAnswer : State::kContent;
    }
    if (state_ == State::kJsonAnswer && TakeJsonAnswer(byte)) return;
    if (state_ == State::kBeforeCall && IsBlank(byte)) return;
    if ((state_ == State::kBeforeCall || state_ == State::kCall) && TakeArguments(byte)) return;
    const auto [text, found] = scanner_.Take(byte, kReplyMarkers);
    found.empty() ? TakeText(text) : TakeMarker(found);
  }

  // A schema lets a string spell a marker, which is then text. Returns false if `byte` is not part
  // of the JSON.
  bool TakeJsonAnswer(char byte) {
    const CallStep step = json_.Take(byte);
    if (step != CallStep::kMore) state_ = State::kContent;
    if (step != CallStep::kForeign) Emit(Part::kContent, {&byte, 1});
    return step != CallStep::kForeign;
  }

  // Returns false if `byte` is not part of the arguments.
  bool TakeArguments(char byte) {
    const CallStep step = json_.Take(byte);
    state_ = step == CallStep::kMore ? State::kCall : State::kAfterCall;
    if (step == CallStep::kForeign) return false;
    Emit(Part::kArguments, {&byte, 1});
    if (step == CallStep::kLast) next().Put(Part::kCallEnd, "");
    return true;
  }

  void TakeText(std::string_view text) {
    if (state_ == State::kReasoning) Emit(Part::kReasoning, text);
    if (state_ == State::kContent) Emit(Part::kContent, text);
    if (state_ > State::kHeader) return;
    header_ += text;
    if (state_ == State::kHeader || kRecipient.starts_with(header_)) return;
    // An output that has no header at all should not vanish.
    state_ = header_.starts_with(kRecipient) ? State::kHeader : State::kContent;
    if (state_ == State::kContent) Emit(Part::kContent, std::exchange(header_, {}));
  }

  void TakeMarker(std::string_view found) {
    const bool ends =
        found == harmony::kEnd || found == harmony::kCall || found == harmony::kReturn;
    const bool opens = found == harmony::kStart || found == harmony::kChannel;
    // A new header does not end reasoning, because a grammar that follows it waits for <|end|>.
    if (ends || (opens && state_ > State::kReasoning)) {
      state_ = State::kHeader;
      header_.clear();
    }
    if (state_ > State::kHeader) return;
    if (found == harmony::kMessage) return BeginBody();
    state_ = State::kHeader;
    header_ += found;
  }

  void BeginBody() {
    json_ = {};
    const std::string_view recipient = WordAfter(kRecipient, header_);
    // The model sometimes leaves the namespace off the name of an offered function.
    const bool prefixed = recipient.starts_with(kFunctions) && recipient != kFunctions;
    const bool to_function =
        prefixed || (recipient != "assistant" && offered_ != nullptr && offered_->Has(recipient));
    if (to_function && reads_calls_) {
      Emit(Part::kCallName, recipient.substr(prefixed ? kFunctions.size() : 0));
      state_ = State::kBeforeCall;
      return;
    }
    // A message to a built-in tool, which nobody here runs, is part of the model's thinking.
    const std::string_view channel = WordAfter(harmony::kChannel, header_);
    const bool thinks =
        channel == "analysis" || (!to_function && !recipient.empty() && recipient != "assistant");
    state_ = thinks ? State::kReasoning : State::kContent;
    if (std::exchange(thinks ? had_reasoning_ : had_content_, true)) TakeText("\n");
    if (!thinks && channel == "final") state_ = State::kBeforeAnswer;
  }

  const ParameterTypes* offered_;  // Null if no function is offered.
  bool reads_calls_;
  State state_;
  MarkerScanner scanner_;
  JsonValueScanner json_;
  std::string header_;
  bool had_reasoning_ = false;
  bool had_content_ = false;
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

  // The headers are forced, because a model that chose among their many spellings could avoid the
  // marker that a gate waits for.
  std::vector<ReasoningGate> Gates(const GateOptions& options, const OutputSyntax& /*syntax*/,
                                   const Tokenizer& tokenizer) const override {
    const auto forced = [&](std::string_view text) {
      return ReasoningGate{.end = tokenizer.Encode(text, false), .budget = 0};
    };
    std::vector<ReasoningGate> gates;
    if (options.reasons) {
      gates = {forced("<|channel|>analysis<|message|>"),
               {.end = tokenizer.Encode(harmony::kEnd, false), .budget = options.budget},
               forced("<|start|>assistant")};
    }
    if (options.binds_text) gates.push_back(forced(kAnswerHeader));
    return gates;
  }

  std::vector<std::string_view> stop_markers() const override {
    return {harmony::kCall, harmony::kReturn};
  }

  const CallMarkup* calls() const override { return &HarmonyCalls(); }
};

class HarmonyCallMarkup final : public CallMarkup {
 public:
  HarmonyCallMarkup() : CallMarkup({.id = 4, .names = {"openai"}}) {}

  bool IsShownIn(std::string_view prompt) const override {
    return prompt.find("to=functions.probe_call1") != std::string_view::npos;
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

  const CallMarkup& calls() const override { return HarmonyCalls(); }

  std::string_view markers() const override {
    return "<|start|><|channel|><|constrain|><|message|><|end|><|call|><|return|>"
           "<|startoftext|><|endoftext|>";
  }

  PromptText Write(const Conversation& conversation, const Json& variables,
                   const ChatOptions& options) const override {
    return WriteHarmony(conversation, Field(variables), options.harmony_system_instructions);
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
