// The prompts of Mistral's models, as mistral_common writes them for each version of tekken.json.

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "protocol/chat/answer_format.h"
#include "protocol/chat/call_ids.h"
#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/written_turns.h"
#include "protocol/requests/request_limits.h"
#include "text/tokenizer.h"
#include "text/tokenizer_config.h"

namespace lockstep {
namespace {

// The first version that has each feature.
constexpr int kTekkenSystemTokens = 7;
constexpr int kTekkenNamedCalls = 11;
constexpr int kTekkenWithoutIds = 13;  // It also lists tools at the first question, not the last.
constexpr int kTekkenSettings = 15;    // It also joins a message's parts without a gap.

void AppendJoined(const PromptText& more, std::string_view gap, PromptText& text) {
  if (!more.text.empty()) text.Append(text.text.empty() ? "" : gap).Append(more);
}

Json ValueOrText(const std::string& text) try { return ParseJson(text); } catch (const Error&) {
  return text;
}

// The settings that the tokenizer declares, with the request's values.
Json MistralSettings(const Conversation& conversation, const Json& variables,
                     const TokenizerConfig& config) {
  Json settings = Json::object();
  if (config.tekken_settings.empty()) return settings;
  const Json document = ParseJson(config.tekken_settings);
  const Field declared(document);
  if (const auto& format = conversation.answer_format; format && declared["json_schema"]) {
    if (const Field schema = SchemaIn(*format)) {
      settings["json_schema"] =
          schema.is_string() ? ValueOrText(schema.RequiredString()) : schema.json();
    } else if ((*format)["type"].String() == "json_object") {
      settings["json_schema"] = ParseJson(R"({"anyOf": [{"type": "object"}, {"type": "array"}]})");
    }
  }
  if (const Field efforts = declared["reasoning_effort"]) {
    const Field given = Field(variables)["reasoning_effort"];
    const Json& values = efforts["values"].Required().json();
    const Json& effort = (given ? given : efforts["default"].Required()).json();
    if (std::find(values.begin(), values.end(), effort) == values.end()) {
      given.Refuse("must be one of {} for this model.", SpacedJson(values));
    }
    settings["reasoning_effort"] = effort;
  }
  return settings;
}

class MistralPrompt {
 public:
  MistralPrompt(const Conversation& conversation, const Json& variables,
                const PromptSetting& setting)
      : turns_(TurnsToWrite(conversation)),
        version_(setting.config.tekken_version),
        can_think_(setting.tokenizer != nullptr && setting.tokenizer->Find("[THINK]")),
        continues_(conversation.end == PromptEnd::kInsideLastMessage),
        tools_(variables["tools"]),
        settings_(MistralSettings(conversation, variables, setting.config)) {
    Prepare();
  }

  PromptText Write() && {
    out_.Append("<s>");
    const auto is_user = [](const Turn& turn) { return turn.role == "user"; };
    int users_left = static_cast<int>(std::ranges::count_if(turns_, is_user));
    bool had_user = false;
    for (auto first = turns_.begin(); first != turns_.end();) {
      const auto end = std::find_if(first, turns_.end(),
                                    [&](const Turn& turn) { return turn.role != first->role; });
      const std::span<const Turn> run(first, end);
      if (is_user(*first)) {
        users_left -= Count(run);
        if (version_ >= kTekkenWithoutIds ? !had_user : users_left == 0) AddToolsAndSettings();
        AddQuestion(run, /*is_last=*/users_left == 0);
        had_user = true;
      } else if (first->role == "assistant") {
        AddReply(run, /*closes=*/!continues_ || end != turns_.end());
      } else {
        for (const Turn& turn : run) turn.role == "tool" ? AddResult(turn) : AddInstruction(turn);
      }
      first = end;
    }
    return std::move(out_);
  }

 private:
  // Drops what mistral_common would refuse, which agents' histories often hold.
  void Prepare() {
    for (Turn& turn : turns_) {
      if (turn.role == "developer") turn.role = "system";
      if (!can_think_) turn.fields.erase("reasoning");
    }
    std::erase_if(turns_, [this](const Turn& turn) {
      return turn.role == "assistant" && !turn.fields.contains("tool_calls") &&
             !turn.fields.contains("reasoning") && Content(turn).text.empty();
    });
    if (version_ >= kTekkenNamedCalls) SortResults(turns_);
    const auto first =
        std::ranges::find_if(turns_, [](const Turn& turn) { return turn.role != "system"; });
    const bool lacks_question =
        version_ < kTekkenSystemTokens
            ? first == turns_.end() || first->role != "user"
            : std::ranges::count(turns_, "user", &Turn::role) == 0 && !tools_.empty();
    if (lacks_question) turns_.insert(first, {.role = "user"});
  }

  PromptText Content(const Turn& turn) const {
    PromptText text;
    for (const PromptText& part : turn.parts)
      AppendJoined(part, version_ >= kTekkenSettings ? "" : "\n\n", text);
    return text;
  }

  void AddToolsAndSettings() {
    Json listed = Json::array();
    for (const Field& tool : Field(&tools_, "tools").Items(limit::kListItems)) {
      const Field function = tool["function"];
      const Field parameters = function["parameters"];
      listed.push_back({{"type", "function"},
                        {"function",
                         {{"name", function["name"].RequiredString()},
                          {"description", function["description"].String().value_or("")},
                          {"parameters", parameters ? parameters.json() : Json::object()}}}});
    }
    if (!listed.empty()) {
      out_.Append("[AVAILABLE_TOOLS]")
          .Append(SpacedJson(listed), Author::kUser)
          .Append("[/AVAILABLE_TOOLS]");
    }
    if (!settings_.empty()) {
      out_.Append("[MODEL_SETTINGS]")
          .Append(SpacedJson(settings_), Author::kUser)
          .Append("[/MODEL_SETTINGS]");
    }
  }

  void AddInstruction(const Turn& turn) {
    if (version_ < kTekkenSystemTokens) return;
    out_.Append("[SYSTEM_PROMPT]").Append(Content(turn)).Append("[/SYSTEM_PROMPT]");
  }

  // Without tokens for them, all instructions open the last question.
  void AddQuestion(std::span<const Turn> run, bool is_last) {
    PromptText instructions;
    if (is_last && version_ < kTekkenSystemTokens) {
      for (const Turn& turn : turns_) {
        if (turn.role == "system") AppendJoined(Content(turn), "\n\n", instructions);
      }
    }
    PromptText text;
    for (const Turn& turn : run) AppendJoined(Content(turn), "\n\n", text);
    out_.Append("[INST]").Append(instructions).Append(instructions.text.empty() ? "" : "\n\n");
    out_.Append(text).Append("[/INST]");
  }

  void AddReply(std::span<const Turn> run, bool closes) {
    PromptText text;
    bool thought = false;
    for (const Turn& turn : run) {
      if (turn.fields.contains("reasoning")) {
        out_.Append(std::exchange(text, {})).Append("[THINK]");
        out_.Append(turn.fields.value("reasoning", ""), Author::kModel).Append("[/THINK]");
        thought = true;
      }
      AppendJoined(Content(turn), "\n\n", text);
    }
    if (!thought) text.Truncate(text.text.find_last_not_of(' ') + 1);
    out_.Append(text);
    AddCalls(run);
    if (closes) out_.Append("</s>");
  }

  void AddCalls(std::span<const Turn> run) {
    Json listed = Json::array();
    for (const Turn& turn : run) {
      for (std::size_t index = 0; const PastCall& call : CallsOf(turn)) {
        const std::string id = ShortCallId(CallIdOf(turn, index++));
        if (version_ < kTekkenNamedCalls) {
          listed.push_back({{"name", call.name}, {"arguments", call.arguments}, {"id", id}});
          continue;
        }
        out_.Append("[TOOL_CALLS]").Append(call.name, Author::kModel);
        if (version_ < kTekkenWithoutIds) out_.Append("[CALL_ID]").Append(id, Author::kUser);
        out_.Append("[ARGS]").Append(SpacedJson(call.arguments), Author::kModel);
      }
    }
    if (!listed.empty()) out_.Append("[TOOL_CALLS]").Append(SpacedJson(listed), Author::kModel);
  }

  void AddResult(const Turn& turn) {
    const std::string id = ShortCallId(turn.fields.value("tool_call_id", ""));
    const PromptText content = Content(turn);
    out_.Append("[TOOL_RESULTS]");
    if (version_ < kTekkenSystemTokens) {
      const Json value = content.text.empty() ? Json::object() : ValueOrText(content.text);
      out_.Append(SpacedJson({{"content", value}, {"call_id", id}}), Author::kUser);
    } else {
      if (version_ < kTekkenWithoutIds) out_.Append(id, Author::kUser).Append("[TOOL_CONTENT]");
      out_.Append(content);
    }
    out_.Append("[/TOOL_RESULTS]");
  }

  std::vector<Turn> turns_;
  int version_;
  bool can_think_;
  bool continues_;
  const Json& tools_;
  Json settings_;
  PromptText out_;
};

class MistralPromptWriter final : public PromptWriter {
 public:
  std::string_view name() const override { return "mistral_common's format"; }
  std::string_view mode() const override { return "mistral"; }

  bool Suits(const TokenizerConfig& config, const Tokenizer* /*tokenizer*/,
             const CallMarkup* /*templated*/) const override {
    return config.tekken_version > 0;
  }

  void Check(const TokenizerConfig& config) const override {
    if (config.tekken_version >= 3 && config.tekken_version <= kTekkenSettings) return;
    throw ConfigError(
        "Mistral's prompts need a tekken.json of version 3 to {}. To use the model's chat "
        "template, pass --tokenizer-mode hf.",
        kTekkenSettings);
  }

  const CallMarkup& calls(const TokenizerConfig& config) const override {
    return config.tekken_version >= kTekkenNamedCalls ? MistralCalls() : MistralListCalls();
  }

  // All of Tekken's control tokens are special.
  std::string_view markers() const override { return {}; }

  PromptText Write(const Conversation& conversation, const Json& variables,
                   const PromptSetting& setting) const override {
    return MistralPrompt(conversation, variables, setting).Write();
  }
};

}  // namespace

const PromptWriter& MistralPrompts() {
  static const MistralPromptWriter writer;
  return writer;
}

}  // namespace lockstep
