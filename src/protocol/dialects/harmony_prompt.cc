#include "protocol/dialects/harmony_prompt.h"

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "protocol/chat/turn.h"
#include "protocol/dialects/harmony.h"
#include "protocol/dialects/harmony_tools.h"
#include "protocol/requests/request_limits.h"
#include "text/prompt_date.h"

namespace lockstep {
namespace {

struct HarmonyMessage {
  std::string sender;   // What comes before the channel.
  std::string channel;  // The rest of the header. Only the assistant and tools have a channel.
  std::vector<std::string> texts;  // Each is tokenised apart.
  std::string_view end_marker = harmony::kEnd;
};

// Content without parts gives nothing, which differs from an empty string.
std::optional<std::string> FlatText(const Message& message) {
  if (message.content.empty()) return std::nullopt;
  return JoinTexts(message.content, "");
}

bool IsInstruction(const Message& message) {
  return message.role == "system" || message.role == "developer";
}

std::string_view ReadHarmonyEffort(const Field& field) {
  const std::string_view effort = field.String().value_or("medium");
  if (effort != "low" && effort != "medium" && effort != "high") {
    field.Refuse("must be low, medium or high for this model, not {}.", Quote(effort));
  }
  return effort;
}

// Turns chat messages into Harmony's.
class HarmonyConversation {
 public:
  HarmonyConversation(const Field& variables, bool system_instructions)
      : variables_(variables), system_instructions_(system_instructions) {
    if (!variables["tools"].Items(limit::kListItems).empty()) {
      tools_ = "# Tools\n\n## functions\n\n" + HarmonyNamespace(variables["tools"]);
    }
  }

  void AddPreamble(std::optional<std::string> instructions) {
    const std::string_view effort = ReadHarmonyEffort(variables_["reasoning_effort"]);
    AddSystem(system_instructions_ ? std::exchange(instructions, {}) : std::nullopt, effort);
    if (instructions.value_or("").empty() && tools_.empty()) return;
    std::string text = instructions ? "# Instructions\n\n" + *instructions : "";
    if (!tools_.empty()) text += (instructions ? "\n\n" : "") + tools_;
    messages_.push_back({"developer", "", {std::move(text)}});
  }

  // With `continues`, an empty answer is kept, so that there is a message to go on with.
  void Add(const Message& message, const Field& field, bool continues) {
    const std::string& role = message.role;
    if (role == "assistant") return AddAssistant(message, continues);
    if (role == "tool") return AddResult(message, field);
    if (role == "user") return AddParts("user", "", message);
    if (!IsInstruction(message)) {
      field["role"].Refuse("must be system, developer, user, assistant or tool, not {}.",
                           Quote(role));
    }
    const std::optional<std::string> text = FlatText(message);
    if (!text) return;
    if (system_instructions_ && role == "system") return AddSystem(text, "medium");
    messages_.push_back({"developer", "", {"# Instructions\n\n" + *text}});
  }

  // The model was trained without the reasoning that led to an answer, once that has been given.
  std::vector<HarmonyMessage> Finish() && {
    std::vector<HarmonyMessage> kept;
    for (std::size_t i = 0; i < messages_.size(); ++i) {
      if (i >= last_answer_ || messages_[i].channel != "analysis") {
        kept.push_back(std::move(messages_[i]));
      }
    }
    return kept;
  }

 private:
  void AddSystem(const std::optional<std::string>& instructions, std::string_view effort) {
    constexpr std::string_view kIdentity =
        "You are ChatGPT, a large language model trained by OpenAI.";
    std::string text(variables_["model_identity"].String().value_or(kIdentity));
    if (instructions) text += "\n" + *instructions;
    text += fmt::format(
        "\nKnowledge cutoff: 2024-06\nCurrent date: {:%Y-%m-%d}\n\nReasoning: {}\n\n"
        "# Valid channels: analysis, commentary, final. Channel must be included for every "
        "message.",
        PromptDate(), effort);
    if (!tools_.empty()) {
      text += "\nCalls to these tools must go to the commentary channel: 'functions'.";
    }
    messages_.push_back({"system", "", {std::move(text)}});
  }

  void AddParts(const char* sender, const char* channel, const Message& message) {
    messages_.push_back({sender, channel});
    for (const ContentPart& part : message.content)
      messages_.back().texts.emplace_back(TextOf(part));
  }

  void AddAssistant(const Message& message, bool continues) {
    const std::vector<ToolCall>& calls = message.tool_calls;
    const std::string text = FlatText(message).value_or("");
    if (continues && !calls.empty()) {
      throw RequestError("continue_final_message", "A message with calls cannot be continued.");
    }
    if (!calls.empty() && !text.empty()) messages_.push_back({"assistant", "commentary", {text}});
    if (message.reasoning && !message.reasoning->empty()) {
      messages_.push_back({"assistant", "analysis", {*message.reasoning}});
    }
    for (const ToolCall& call : calls) AddCall(call);
    if (!calls.empty() || (text.empty() && !continues)) return;
    // The answer that is being written still needs its reasoning.
    if (!continues) last_answer_ = messages_.size();
    AddParts("assistant", "final", message);
  }

  // Newer renderers put the recipient after the channel. The model is apt to garble that form, so
  // vLLM restores this one.
  void AddCall(const ToolCall& call) {
    if (call.id) functions_[*call.id] = call.name;
    const auto* text = std::get_if<std::string>(&call.arguments);
    messages_.push_back(
        {fmt::format("assistant to=functions.{}", call.name),
         "commentary json",
         {text != nullptr ? *text : SpacedJson(*std::get<const Json*>(call.arguments))},
         harmony::kCall});
  }

  // A call's name is repeated in each of its results, so it must be short.
  void AddResult(const Message& message, const Field& field) {
    const auto found = functions_.find(message.tool_call_id.value_or(""));
    const std::string name =
        found != functions_.end() ? std::string(found->second) : message.name.value_or("");
    if (Count(name) > limit::kShortTextBytes) {
      field.Refuse("is from a function whose name has more than {} bytes.", limit::kShortTextBytes);
    }
    messages_.push_back({fmt::format("functions.{}", name),
                         "commentary to=assistant",
                         {FlatText(message).value_or("")}});
  }

  const Field& variables_;
  bool system_instructions_;
  std::string tools_;
  std::vector<HarmonyMessage> messages_;
  std::size_t last_answer_ = 0;
  std::map<std::string_view, std::string_view> functions_;  // By the id of the latest call.
};

// Only the format itself writes tokens, whoever the message is from.
void WriteOpenMessage(const HarmonyMessage& message, PromptText& out) {
  out.Append(harmony::kStart).Append(message.sender, Author::kUser);
  if (!message.channel.empty()) out.Append(harmony::kChannel).Append(message.channel);
  out.Append(harmony::kMessage);
  for (const std::string& text : message.texts) {
    if (&text != &message.texts.front()) out.cuts.push_back(out.text.size());
    out.Append(text, Author::kUser);
  }
}

}  // namespace

PromptText WriteHarmony(const Conversation& conversation, const Field& variables,
                        bool system_instructions) {
  const std::vector<Message>& messages = conversation.messages;
  const bool continues = conversation.end == PromptEnd::kInsideLastMessage;
  if (continues && IsInstruction(messages.back())) {
    throw RequestError("continue_final_message", "This model cannot continue its instructions.");
  }
  HarmonyConversation harmony(variables, system_instructions);
  const bool opens_with_instructions = IsInstruction(messages.front());
  harmony.AddPreamble(opens_with_instructions ? FlatText(messages.front()) : std::nullopt);
  for (std::size_t i = opens_with_instructions ? 1 : 0; i < messages.size(); ++i) {
    harmony.Add(messages[i], conversation.MessageField(i), continues && i + 1 == messages.size());
  }

  PromptText prompt;
  const std::vector<HarmonyMessage> all = std::move(harmony).Finish();
  for (const HarmonyMessage& message : all) {
    WriteOpenMessage(message, prompt);
    if (!continues || &message != &all.back()) prompt.Append(message.end_marker);
  }
  if (conversation.end == PromptEnd::kOpensReply)
    prompt.Append(harmony::kStart).Append("assistant");
  return prompt;
}

}  // namespace lockstep
