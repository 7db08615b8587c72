// The prompts of DeepSeek V3.2, which has an encoder in place of a chat template.

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/written_turns.h"
#include "text/tokenizer_config.h"

namespace lockstep {
namespace {

// The model was trained on these words.
constexpr std::string_view kDeepSeekToolsIntroduction =
    "\n\n"
    "## Tools\n"
    "You have access to a set of tools you can use to answer the user's question.\n"
    "You can invoke functions by writing a \"<｜DSML｜function_calls>\" block like the following "
    "as part of your reply to the user:\n"
    "<｜DSML｜function_calls>\n"
    "<｜DSML｜invoke name=\"$FUNCTION_NAME\">\n"
    "<｜DSML｜parameter name=\"$PARAMETER_NAME\" "
    "string=\"true|false\">$PARAMETER_VALUE</｜DSML｜parameter>\n"
    "...\n"
    "</｜DSML｜invoke>\n"
    "<｜DSML｜invoke name=\"$FUNCTION_NAME2\">\n"
    "...\n"
    "</｜DSML｜invoke>\n"
    "</｜DSML｜function_calls>\n"
    "String and scalar parameters should be specified as is without any escaping or quotes, while "
    "lists and objects should use JSON format. The \"string\" attribute should be set to \"true\" "
    "for string type parameters and \"false\" for other types (numbers, booleans, arrays, "
    "objects).\n"
    "If the thinking_mode is enabled, then after function results you should strongly consider "
    "outputting a thinking block. Here is an example:\n"
    "<｜DSML｜function_calls>\n"
    "...\n"
    "</｜DSML｜function_calls>\n"
    "<function_results>\n"
    "...\n"
    "</function_results>\n"
    "<think>...thinking about results</think>\n"
    "Here are the functions available in JSONSchema format:\n"
    "<functions>\n";

class DeepSeekV32Prompt {
 public:
  DeepSeekV32Prompt(const Conversation& conversation, const Json& variables)
      : turns_(TurnsToWrite(conversation)),
        end_(conversation.end),
        thinks_(variables.value("thinking", Json()) == true ||
                variables.value("enable_thinking", Json()) == true) {
    for (int index = 0; index < Count(turns_); ++index) {
      if (turns_[index].role == "user" || turns_[index].role == "developer") last_user_ = index;
    }
    out_.Append("<｜begin▁of▁sentence｜>");
    AddTools(variables["tools"]);
  }

  PromptText Write() && {
    for (int index = 0; index < Count(turns_); ++index) {
      const Turn& turn = turns_[index];
      std::vector<PromptText> parts = turn.parts;
      std::erase_if(parts, [](const PromptText& part) { return part.text.empty(); });
      const PromptText content = JoinParts(parts);
      if (turn.role == "system") {
        out_.Append(content);
      } else if (turn.role == "assistant") {
        AddReply(index, content);
      } else if (turn.role == "tool") {
        AddResult(index, content);
      } else {
        out_.Append("<｜User｜>");
        if (turn.role == "developer") out_.Append("\n\n# The user's message is: ");
        out_.Append(content);
        if (!IsLast(index) || end_ == PromptEnd::kOpensReply) OpenReply("<｜Assistant｜>", index);
      }
    }
    return std::move(out_);
  }

 private:
  bool IsLast(int index) const { return index + 1 == Count(turns_); }

  void AddTools(const Json& tools) {
    if (!tools.is_array() || tools.empty()) return;
    out_.Append(kDeepSeekToolsIntroduction).Append(DeepSeekV32Calls().WriteTools(tools));
    out_.Append("</functions>\n");
  }

  // Only the replies to the last question keep their reasoning.
  void OpenReply(std::string_view header, int after) {
    out_.Append(header).Append(thinks_ && after >= last_user_ ? "<think>" : "</think>");
  }

  void AddReply(int index, const PromptText& content) {
    const Turn& turn = turns_[index];
    const std::vector<PastCall> calls = CallsOf(turn);
    const bool continues = IsLast(index) && end_ == PromptEnd::kInsideLastMessage;
    if (thinks_ && index > last_user_) {
      out_.Append(turn.fields.value("reasoning", ""), Author::kModel);
      if (!continues || !content.text.empty() || !calls.empty()) out_.Append("</think>");
    }
    out_.Append(content);
    if (!calls.empty()) out_.Append("\n\n").Append(DeepSeekV32Calls().WriteCalls(calls));
    if (!continues) out_.Append("<｜end▁of▁sentence｜>");
    if (IsLast(index) && end_ == PromptEnd::kOpensReply) OpenReply("<｜Assistant｜>", index);
  }

  void AddResult(int index, const PromptText& content) {
    if (index == 0 || turns_[index - 1].role != "tool") out_.Append("\n\n<function_results>");
    out_.Append("\n<result>").Append(content).Append("</result>");
    if (IsLast(index) || turns_[index + 1].role != "tool")
      OpenReply("\n</function_results>\n\n", index);
  }

  std::vector<Turn> turns_;
  PromptEnd end_;
  bool thinks_;
  int last_user_ = -1;
  PromptText out_;
};

class DeepSeekV32PromptWriter final : public PromptWriter {
 public:
  std::string_view name() const override { return "DeepSeek V3.2's format"; }
  std::string_view mode() const override { return "deepseek_v32"; }

  bool Suits(const TokenizerConfig& config, const Tokenizer* /*tokenizer*/,
             const CallMarkup* /*templated*/) const override {
    return config.model_type == "deepseek_v32";
  }

  const CallMarkup& calls(const TokenizerConfig& /*config*/) const override {
    return DeepSeekV32Calls();
  }

  std::string_view markers() const override {
    return "<｜begin▁of▁sentence｜><｜end▁of▁sentence｜><｜User｜><｜Assistant｜><think></"
           "think>｜DSML｜";
  }

  PromptText Write(const Conversation& conversation, const Json& variables,
                   const PromptSetting& /*setting*/) const override {
    return DeepSeekV32Prompt(conversation, variables).Write();
  }
};

}  // namespace

const PromptWriter& DeepSeekV32Prompts() {
  static const DeepSeekV32PromptWriter writer;
  return writer;
}

}  // namespace lockstep
