#include "protocol/chat/chat_prompt.h"

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "base/json.h"
#include "base/log.h"
#include "checkpoint/digest.h"
#include "protocol/chat/template_probe.h"
#include "protocol/chat/template_variables.h"
#include "protocol/chat/tool_text.h"
#include "protocol/chat/turn.h"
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

}  // namespace

ChatPrompter::ChatPrompter(const Tokenizer* tokenizer, const TokenizerConfig& config,
                           ChatOptions options, const CallMarkup* parsed_calls)
    : tokenizer_(tokenizer),
      config_(config),
      options_(std::move(options)),
      parsed_calls_(parsed_calls) {
  if (options_.chat_template) {
    config_.chat_templates = {{"default", options_.chat_template_source}};
    format_ = MakeFormat(options_.chat_template_source, options_.chat_template);
  } else {
    CompileOwnTemplates();
  }
  ProbeTemplates();
  if (!options_.chat_template) writer_ = FindPromptWriter(config_, tokenizer_, call_markup_);
  if (writer_ != nullptr) {
    call_markup_ = &writer_->calls();
    if (tokenizer_ != nullptr)
      format_.markers = FindMarkers(writer_->markers(), *tokenizer_, config_);
    LogInfo("Prompts are written in {}, as the model was trained, and not by its template.",
            writer_->name());
  } else if (!why_no_template_.empty()) {
    LogWarning("{}", why_no_template_);
  }
}

ChatPrompter::Format ChatPrompter::MakeFormat(std::string_view source,
                                              std::shared_ptr<const ChatTemplate> program) const {
  Format format{program ? std::move(program) : std::make_shared<const ChatTemplate>(source)};
  if (tokenizer_ != nullptr) {
    format.markers =
        FindMarkers(GuardedTags().append(kResultTags).append(source), *tokenizer_, config_);
  }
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

// What a probe finds makes Render adapt later requests, so nothing is kept until all have run.
void ChatPrompter::ProbeTemplates() {
  const TemplateProbe probe([this](Conversation conversation) -> std::optional<std::string> {
    try {
      return Render(std::move(conversation)).content.text;
    } catch (const Error&) {
      return std::nullopt;
    }
  });
  std::tie(call_markup_, prints_developer_, prints_late_system_, omitted_with_tools_,
           omitted_without_tools_) =
      std::tuple(probe.FindCallMarkup(), probe.PrintsLate("developer"), probe.PrintsLate("system"),
                 probe.FindOmissions(/*with_tools=*/true),
                 probe.FindOmissions(/*with_tools=*/false));
}

std::uint64_t ChatPrompter::digest() const {
  const Json settings = {config_.chat_templates,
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

// With `adapt`, instructions that the server's template would not print join its system message.
std::vector<Turn> ChatPrompter::TakeTurns(Conversation& conversation, bool adapt) const {
  std::vector<Message>& messages = conversation.messages;
  for (Message& message : messages) {
    if (adapt && !prints_developer_ && message.role == "developer") message.role = "system";
  }
  const bool gathers =
      adapt && !prints_late_system_ &&
      std::ranges::count(messages.begin() + 1, messages.end(), "system", &Message::role) > 0;
  std::vector<Turn> turns;
  std::optional<PromptText> gathered;
  for (std::size_t i = 0; i < messages.size(); ++i) {
    Turn turn = Turn::From(std::move(messages[i]), conversation.MessageField(i));
    if (conversation.end == PromptEnd::kInsideLastMessage && i + 1 == messages.size()) {
      MarkToContinue(turn);
    } else if (gathers && turn.role == "system") {
      (gathered ? gathered->Append("\n\n") : gathered.emplace()).Append(JoinParts(turn.parts));
      continue;
    }
    turns.push_back(std::move(turn));
  }
  if (gathered) turns.insert(turns.begin(), {.role = "system", .parts = {std::move(*gathered)}});
  return turns;
}

// A request's own template gets the messages as they are, since their author wrote it too.
PromptText ChatPrompter::RenderTemplate(Conversation conversation, Json variables) const {
  const bool has_tools = !variables["tools"].is_null();
  const bool adapt = !conversation.chat_template;
  Format format = ChooseFormat(conversation, has_tools);
  std::vector<Turn> turns = TakeTurns(conversation, adapt);
  if (adapt) {
    turns = WriteOmittedTools(std::move(turns), variables["tools"],
                              has_tools ? omitted_with_tools_ : omitted_without_tools_,
                              call_markup_ != nullptr ? call_markup_ : parsed_calls_);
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
  if (conversation.end == PromptEnd::kInsideLastMessage) CutAtEndMark(prompt);
  prompt.markers = std::move(format.markers);
  return prompt;
}

ChatPrompt ChatPrompter::Render(Conversation conversation) const {
  conversation.CheckLimits();
  Json variables = TemplateVariables(conversation, config_, options_);
  const auto thinking = variables.find("enable_thinking");
  const Message& last = conversation.messages.back();
  ChatPrompt prompt{
      .reply_role = conversation.end == PromptEnd::kOpensReply ? options_.response_role : last.role,
      .continues = conversation.end == PromptEnd::kInsideLastMessage,
      .thinking = thinking == variables.end() || *thinking != false};
  if (last.role == prompt.reply_role) prompt.opening = JoinTexts(last.content, "\n");

  if (writer_ != nullptr && !conversation.chat_template) {
    if (!conversation.documents.empty()) RefuseDocuments();
    prompt.content = writer_->Write(conversation, variables, options_);
    prompt.content.markers = format_.markers;
  } else {
    prompt.content = RenderTemplate(std::move(conversation), std::move(variables));
  }
  if (options_.allow_special_tokens) prompt.content.quotations.clear();
  return prompt;
}

}  // namespace lockstep
