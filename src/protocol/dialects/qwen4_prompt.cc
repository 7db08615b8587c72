// The prompts of Qwen4, which has an encoder in place of a chat template. That encoder tokenises
// each text apart from the text around it.

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/written_turns.h"
#include "text/jinja/unicode.h"
#include "text/tokenizer_config.h"

namespace lockstep {
namespace {

// `thinking` overrides `enable_thinking`, and either overrides an effort that is only the default.
std::string ReadQwen4Effort(const Conversation& conversation, const Json& variables) {
  const Field all(variables);
  const auto thinks = (all["thinking"] ? all["thinking"] : all["enable_thinking"]).Bool();
  const std::string_view effort = all["reasoning_effort"].String().value_or("high");
  if (thinks == false) return "off";
  if (effort == "none" || effort == "off") {
    return thinks && !conversation.reasoning_effort ? "high" : "off";
  }
  if (effort != "low" && effort != "high" && effort != "xhigh") {
    all["reasoning_effort"].Refuse("must be none, low, high or xhigh for this model, not {}.",
                                   Quote(effort));
  }
  return std::string(effort);
}

class Qwen4Prompt {
 public:
  void AddPreamble(std::string_view effort, const Json& tools) {
    Add("<|im_start|>system\n").Add("Reasoning effort is set to " + std::string(effort) + ".");
    if (tools.is_array() && !tools.empty()) {
      // The model was trained on these words.
      Add("\n\n").Add(
          "# Tools\n\nYou may call one or more functions to assist with the user query.\n\n"
          "You are provided with function signatures within <tools></tools> XML tags:\n<tools>\n");
      for (const Json& tool : tools) Add(SpacedJson(tool), Author::kUser).Add("\n");
      Add("</tools>\n\nIf you choose to call a function, use exactly this format:\n");
      const Json arguments = {{"{parameter-name}", "{parameter-value}"}};
      AddCall({"{function-name}", arguments});
    }
    Add("<|im_end|>\n");
  }

  void AddMessage(const Turn& turn) {
    Add("<|im_start|>" + (turn.role == "developer" ? "system" : turn.role) + "\n");
    for (const PromptText& part : turn.parts) Add(part.text, LeastTrusted(part.quotations));
    Add(turn.role == "tool" ? "\n<|im_end|>\n" : "<|im_end|>\n");
  }

  void AddReply(const Turn& turn, bool with_reasoning) {
    const std::string reasoning = with_reasoning ? turn.fields.value("reasoning", "") : "";
    OpenReply().Add(jinja::StripLeft(jinja::StripRight(reasoning)), Author::kUser).Add("</think>");
    const auto is_visible = [](const PromptText& part) {
      return !jinja::StripLeft(part.text).empty();
    };
    const auto first = std::ranges::find_if(turn.parts, is_visible);
    const auto end = std::find_if(turn.parts.rbegin(), turn.parts.rend(), is_visible).base();
    for (auto part = first; part < end; ++part) {
      const std::string_view text = part == first ? jinja::StripLeft(part->text) : part->text;
      Add(part + 1 == end ? jinja::StripRight(text) : text, Author::kUser);
    }
    for (const PastCall& call : CallsOf(turn)) AddCall(call);
    Add("<|im_end|>\n");
  }

  Qwen4Prompt& OpenReply() { return Add("<|im_start|>assistant\n<think>"); }

  Qwen4Prompt& Add(std::string_view text, Author author = Author::kOperator) {
    if (!text.empty() && !out_.text.empty()) out_.cuts.push_back(out_.text.size());
    out_.Append(text, author);
    return *this;
  }

  PromptText Take() && { return std::move(out_); }

 private:
  void AddCall(const PastCall& call) {
    constexpr std::string_view kOpen = "<tool_call>\n";
    constexpr std::string_view kClose = "</tool_call>";
    const std::string text = Qwen4Calls().WriteCalls({&call, 1}).text;
    const std::string body = text.substr(kOpen.size(), text.size() - kOpen.size() - kClose.size());
    Add(kOpen).Add(body, Author::kUser).Add(kClose);
  }

  PromptText out_;
};

class Qwen4PromptWriter final : public PromptWriter {
 public:
  std::string_view name() const override { return "Qwen4's format"; }
  std::string_view mode() const override { return "qwen4"; }

  bool Suits(const TokenizerConfig& config, const Tokenizer* /*tokenizer*/,
             const CallMarkup* /*templated*/) const override {
    return config.model_type == "qwen4_moe";
  }

  const CallMarkup& calls(const TokenizerConfig& /*config*/) const override { return Qwen4Calls(); }

  std::string_view markers() const override {
    return "<|im_start|><|im_end|><think></think><tool_call></tool_call>";
  }

  PromptText Write(const Conversation& conversation, const Json& variables,
                   const PromptSetting& /*setting*/) const override {
    if (conversation.end == PromptEnd::kInsideLastMessage) {
      Field::At("continue_final_message").Refuse("is not supported in Qwen4's format.");
    }
    std::vector<Turn> turns = TurnsToWrite(conversation);
    SortResults(turns);
    const std::string effort = ReadQwen4Effort(conversation, variables);
    const bool keeps_all = Field(variables)["preserve_thinking"].Bool().value_or(true);
    const auto after_last_user =
        std::ranges::find(turns.rbegin(), turns.rend(), "user", &Turn::role).base();

    Qwen4Prompt prompt;
    prompt.AddPreamble(effort, variables["tools"]);
    for (auto turn = turns.begin(); turn != turns.end(); ++turn) {
      turn->role == "assistant" ? prompt.AddReply(*turn, keeps_all || turn >= after_last_user)
                                : prompt.AddMessage(*turn);
    }
    if (conversation.end == PromptEnd::kOpensReply)
      prompt.OpenReply().Add(effort == "off" ? "</think>" : "");
    return std::move(prompt).Take();
  }
};

}  // namespace

const PromptWriter& Qwen4Prompts() {
  static const Qwen4PromptWriter writer;
  return writer;
}

}  // namespace lockstep
