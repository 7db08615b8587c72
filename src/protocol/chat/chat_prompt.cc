#include "protocol/chat/chat_prompt.h"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "base/json.h"
#include "base/log.h"
#include "checkpoint/digest.h"
#include "protocol/chat/call_ids.h"
#include "protocol/chat/template_probe.h"
#include "protocol/chat/template_variables.h"
#include "protocol/chat/tool_text.h"
#include "protocol/chat/turn.h"
#include "protocol/chat/turn_fitting.h"
#include "protocol/dialects/registry.h"
#include "protocol/requests/request_limits.h"
#include "text/markers.h"

namespace lockstep {
namespace {

// Appended to a message that is to be continued, to find its end in the rendered text. Whether the
// space survives tells whether the template trims messages.
constexpr std::string_view kEndMark = "LOCKSTEP_CONTINUES_HERE ";

// WriteOmittedTools writes these, so they are guarded even if a template does not spell them.
constexpr std::string_view kResultTags = "<tool_response></tool_response>";

[[noreturn]] void RefuseDocuments() {
  Field::At("documents")
      .Refuse(
          "would not reach the model, since its chat format leaves them out. Put their text in a "
          "message, or start the server with a --chat-template that prints them.");
}

// Whether `text` is also the prompt without the documents. No probe could tell, since a template
// may print them only in some conversations, or only those that have certain keys.
bool IgnoresDocuments(const ChatTemplate& program, Json variables, std::string_view text) {
  variables["documents"] = nullptr;
  try {
    return program.Render(variables, {}).text == text;
  } catch (const Error&) {
    return false;
  }
}

void CutAtEndMark(PromptText& prompt) {
  const std::string& text = prompt.text;
  const std::size_t mark = text.rfind(kEndMark.substr(0, kEndMark.size() - 1));
  if (mark == std::string::npos) {
    throw RequestError("continue_final_message",
                       "The chat template leaves out the last message, so it cannot be continued.");
  }
  const bool trims = text.compare(mark, kEndMark.size(), kEndMark) != 0;
  prompt.Truncate(mark);
  if (trims) prompt.Truncate(text.find_last_not_of(" \t\n\v\f\r") + 1);
}

// A message that is to be continued is the application's draft of the reply, and may open it with
// any token.
void MarkToContinue(Turn& turn) {
  if (turn.parts.empty()) turn.parts.emplace_back();
  turn.parts.back().Append(kEndMark);
  if (turn.author != Author::kModel) return;
  for (PromptText& part : turn.parts) part.quotations.clear();
}

std::optional<bool> AsksToThink(const Json& variables) {
  std::optional<bool> asks;
  for (const char* name : {"thinking", "enable_thinking"}) {
    const Json value = variables.value(name, Json());
    if (!value.is_null()) asks = asks.value_or(false) || (value != false && value != 0);
  }
  return asks;
}

// Hy3's template ignores `enable_thinking`, does not think by default, and calls "none" "no_think".
void SetEffortOrNoThink(Json& variables) {
  const Json effort = variables.value("reasoning_effort", Json());
  if (effort == "none") variables["reasoning_effort"] = "no_think";
  if (effort.is_null() && AsksToThink(variables) == true) variables["reasoning_effort"] = "high";
}

}  // namespace

ChatPrompter::ChatPrompter(const Tokenizer* tokenizer, const TokenizerConfig& config,
                           ChatOptions options, const CallMarkup* parsed_calls)
    : tokenizer_(tokenizer),
      config_(config),
      options_(std::move(options)),
      parsed_calls_(ChooseVariant(parsed_calls, tokenizer)) {
  if (options_.chat_template) {
    config_.chat_templates = {{"default", options_.chat_template_source}};
    format_ = MakeFormat(options_.chat_template_source, options_.chat_template);
  } else {
    CompileOwnTemplates();
  }
  // A template may put its tags together, so that only its prompts spell them.
  std::string spelt = GuardedTags().append(kResultTags);
  const TemplateProbe probe([&](Conversation conversation) -> std::optional<std::string> {
    try {
      std::string text = Render(std::move(conversation)).content.text;
      spelt += text;
      return text;
    } catch (const Error&) {
      return std::nullopt;
    }
  });
  knows_effort_no_think_ = TemplatesQuote("no_think") && probe.KnowsEffortNoThink();
  ProbeTemplates(probe);
  if (!options_.chat_template)
    writer_ = FindPromptWriter(options_.tokenizer_mode, config_, tokenizer_, call_markup_);
  if (writer_ != nullptr) {
    writer_->Check(config_);
    knows_effort_no_think_ = false;
    call_markup_ = &writer_->calls(config_);
    if (tokenizer_ != nullptr)
      format_.markers = FindMarkers(writer_->markers(), *tokenizer_, config_);
    LogInfo("Prompts are written in {}, as the model was trained, and not by its template.",
            writer_->name());
  } else if (!why_no_template_.empty()) {
    LogWarning("{}", why_no_template_);
  }
  if (call_markup_ == nullptr && parsed_calls_ == nullptr && options_.auto_tool_choice) {
    for (const auto& [name, source] : config_.chat_templates) {
      if (call_markup_ == nullptr) call_markup_ = GuessCallMarkup(source);
    }
  }
  knows_deferral_ = writer_ == nullptr && TemplatesSpell("defer_loading");
  knows_effort_none_ = probe.KnowsEffortNone();
  if (tokenizer_ != nullptr) common_markers_ = FindMarkers(spelt, *tokenizer_, config_);
}

ChatPrompter::Format ChatPrompter::MakeFormat(std::string_view source,
                                              std::shared_ptr<const ChatTemplate> program) const {
  Format format{program ? std::move(program) : std::make_shared<const ChatTemplate>(source)};
  if (tokenizer_ != nullptr) format.markers = FindMarkers(source, *tokenizer_, config_);
  return format;
}

void ChatPrompter::CompileOwnTemplates() {
  const auto compile = [&](const char* name) {
    const auto found = config_.chat_templates.find(name);
    return found == config_.chat_templates.end() ? Format{} : MakeFormat(found->second, nullptr);
  };
  try {
    tool_format_ = compile("tool_use");
    format_ = compile("default");
    if (format_.program) return;
    why_no_template_ = "The model has no chat template.";
  } catch (const Error& error) {
    why_no_template_ = fmt::format("The model's chat template cannot be used: {}.", error.what());
  }
  why_no_template_ += " Use /v1/completions, or start the server with --chat-template.";
}

bool ChatPrompter::TemplatesSpell(std::string_view word) const {
  return std::ranges::any_of(config_.chat_templates, [&](const auto& named) {
    return named.second.find(word) != std::string::npos;
  });
}

bool ChatPrompter::TemplatesQuote(std::string_view word) const {
  return TemplatesSpell(fmt::format("'{}'", word)) || TemplatesSpell(fmt::format("\"{}\"", word));
}

// What a probe finds makes Render adapt later requests, so nothing is kept until all have run.
void ChatPrompter::ProbeTemplates(const TemplateProbe& probe) {
  std::tie(call_markup_, demands_, omitted_with_tools_, omitted_without_tools_) = std::tuple(
      probe.FindCallMarkup(), probe.FindDemands(), probe.FindOmissions(/*with_tools=*/true),
      probe.FindOmissions(/*with_tools=*/false));
  // A template that prints any role would otherwise show the model one that it has never seen.
  demands_.no_developer |= !TemplatesQuote("developer");
}

// With the flag at its default, `enable_thinking` is false even if the effort has to be "low".
void ChatPrompter::DisableThinking(Conversation& conversation) const {
  if (options_.disabled_thinking_effort) {
    conversation.reasoning_effort = *options_.disabled_thinking_effort;
  } else {
    conversation.reasoning_effort = knows_effort_none_ ? "none" : "low";
    conversation.enable_thinking = false;
  }
}

std::uint64_t ChatPrompter::digest() const {
  Json settings = {config_.chat_templates,
                   config_.special_tokens,
                   writer_ != nullptr,
                   MarkupId(parsed_calls_),
                   options_.default_kwargs ? *options_.default_kwargs : Json::object(),
                   options_.exclude_tools_when_tool_choice_none,
                   options_.trust_request_template,
                   options_.content_as_parts ? Json(*options_.content_as_parts) : Json(),
                   options_.response_role,
                   options_.allow_special_tokens,
                   options_.harmony_system_instructions};
  if (!options_.reasoning_effort_map.empty()) settings.push_back(options_.reasoning_effort_map);
  if (options_.disabled_thinking_effort) settings.push_back(*options_.disabled_thinking_effort);
  if (writer_ != nullptr && !writer_->mode().empty()) {
    settings.push_back({writer_->mode(), config_.tekken_version, config_.tekken_settings});
  }
  return Digest().Add(DumpJson(settings)).value();
}

ChatPrompter::Format ChatPrompter::ChooseFormat(const Conversation& conversation,
                                                bool has_tools) const {
  if (!conversation.chat_template) {
    const Format& chosen = has_tools && tool_format_.program ? tool_format_ : format_;
    if (!chosen.program) throw RequestError(conversation.messages_field, "{}", why_no_template_);
    return chosen;
  }
  const Field given = Field::At("chat_template");
  if (!options_.trust_request_template) {
    given.Refuse("needs a server started with --trust-request-chat-template.");
  }
  const std::string_view source = *conversation.chat_template;
  if (Count(source) > limit::kTemplateBytes) {
    given.Refuse("has {} bytes; the limit is {}.", source.size(), limit::kTemplateBytes);
  }
  try {
    return MakeFormat(source, nullptr);
  } catch (const Error& error) {
    given.Refuse("cannot be used: {}.", error.what());
  }
}

// The markup of the calls that this server reads, if it reads any.
const CallMarkup* ChatPrompter::CallsInUse() const {
  if (parsed_calls_ == nullptr && !options_.auto_tool_choice) return nullptr;
  return call_markup_ != nullptr ? call_markup_ : parsed_calls_;
}

// A request's own template gets the messages as they are, since their author wrote it too.
PromptText ChatPrompter::RenderTemplate(Conversation conversation, Json variables) const {
  const bool has_tools = !variables["tools"].is_null();
  const bool adapt = !conversation.chat_template;
  Format format = ChooseFormat(conversation, has_tools);
  std::vector<Turn> turns;
  turns.reserve(conversation.messages.size());
  for (Message& message : conversation.messages) turns.push_back(Turn::From(std::move(message)));
  const bool continues = conversation.end == PromptEnd::kInsideLastMessage;
  if (continues) MarkToContinue(turns.back());
  if (adapt) {
    if (const CallMarkup* markup = CallsInUse()) NameCallIds(*markup, turns);
    turns = FitInstructions(std::move(turns), demands_, continues);
    turns = WriteOmittedTools(std::move(turns), variables["tools"],
                              has_tools ? omitted_with_tools_ : omitted_without_tools_,
                              call_markup_ != nullptr ? call_markup_ : parsed_calls_);
    turns = FitSequence(std::move(turns), demands_);
  }
  const bool as_parts = options_.content_as_parts.value_or(format.program->ExpectsContentParts());
  const std::vector<QuotedBytes> quoted = SetMessages(std::move(turns), as_parts, variables);

  PromptText prompt;
  try {
    prompt = format.program->Render(variables, quoted);
  } catch (const Error& error) {
    throw RequestError(conversation.messages_field, "The chat template refused the messages: {}",
                       error.what());
  }
  if (!conversation.documents.empty() &&
      IgnoresDocuments(*format.program, std::move(variables), prompt.text)) {
    RefuseDocuments();
  }
  if (continues) CutAtEndMark(prompt);
  prompt.markers = std::move(format.markers);
  return prompt;
}

ChatPrompt ChatPrompter::Render(Conversation conversation) const {
  conversation.CheckLimits();
  if (!knows_deferral_) {
    std::erase_if(conversation.tools, [](const ToolDefinition& tool) {
      return tool.loading != ToolDefinition::Loading::kListed;
    });
  }
  Json variables = TemplateVariables(conversation, config_, options_);
  if (knows_effort_no_think_ && !conversation.chat_template) SetEffortOrNoThink(variables);
  const auto thinking = variables.find("enable_thinking");
  const Message& last = conversation.messages.back();
  ChatPrompt prompt{
      .reply_role = conversation.end == PromptEnd::kOpensReply ? options_.response_role : last.role,
      .continues = conversation.end == PromptEnd::kInsideLastMessage,
      .thinking = thinking == variables.end() || (*thinking != false && !thinking->is_null()),
      .asks_to_think = AsksToThink(variables),
      .needs_content = variables.value("force_nonempty_content", Json()) == true};
  for (const Message& message : conversation.messages)
    prompt.past_calls += Count(message.tool_calls);
  if (last.role == prompt.reply_role) prompt.opening = JoinTexts(last.content, "\n");

  if (writer_ != nullptr && !conversation.chat_template) {
    if (!conversation.documents.empty()) RefuseDocuments();
    prompt.content = writer_->Write(conversation, variables, {options_, config_, tokenizer_});
    prompt.content.markers = format_.markers;
  } else {
    prompt.content = RenderTemplate(std::move(conversation), std::move(variables));
  }
  const std::vector<TokenId> own = std::exchange(prompt.content.markers, {});
  std::ranges::set_union(own, common_markers_, std::back_inserter(prompt.content.markers));
  if (options_.allow_special_tokens) prompt.content.quotations.clear();
  return prompt;
}

}  // namespace lockstep
