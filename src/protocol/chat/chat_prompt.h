#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "protocol/chat/conversation.h"
#include "protocol/chat/template_demands.h"
#include "protocol/chat/template_omissions.h"
#include "text/chat_template.h"
#include "text/prompt_text.h"
#include "text/tokenizer.h"
#include "text/tokenizer_config.h"

namespace lockstep {

class CallMarkup;
class PromptWriter;
class TemplateProbe;

struct ChatOptions {
  std::shared_ptr<const ChatTemplate> chat_template;  // If set, it replaces the model's.
  std::string chat_template_source;
  std::shared_ptr<const Json> default_kwargs;  // If set, an object of template variables.
  bool exclude_tools_when_tool_choice_none = false;
  bool trust_request_template = false;
  std::optional<bool> content_as_parts;  // By default, as the template seems to expect.
  std::string response_role = "assistant";
  bool allow_special_tokens = false;         // Whether those that a message spells become tokens.
  bool harmony_system_instructions = false;  // Instructions go into Harmony's system message.
  // What the template is given in place of a request's reasoning effort. Others pass unchanged.
  std::map<std::string, std::string, std::less<>> reasoning_effort_map;
  // The effort of a Messages request that turns thinking off. By default, the template decides.
  std::optional<std::string> disabled_thinking_effort;
  std::string tokenizer_mode = "auto";  // One of TokenizerModes(). It chooses who writes prompts.
  bool auto_tool_choice = false;        // Calls are read, even if no flag names their markup.
};

struct ChatPrompt {
  PromptText content;
  std::string reply_role;
  std::string opening;     // The text of the last message, if it has the reply's role.
  bool continues = false;  // The prompt ends inside that message.
  bool thinking = true;    // False if the template was given `enable_thinking` as false or null.
  std::optional<bool>
      asks_to_think;           // Whether `thinking` or `enable_thinking` is true, if either is set.
  bool needs_content = false;  // `force_nonempty_content` is true.
  int past_calls = 0;          // The number of calls in the conversation.
};

// Turns a conversation into a prompt. Immutable, so any thread may use it.
class ChatPrompter {
 public:
  // A model without a usable template is still served: that is logged, and Render refuses.
  // `tokenizer` is borrowed, and null if the model has none. `parsed_calls` is the markup of the
  // tool parser, in which calls are written if the template does not write them.
  ChatPrompter(const Tokenizer* tokenizer, const TokenizerConfig& config, ChatOptions options,
               const CallMarkup* parsed_calls);

  // Throws RequestError.
  ChatPrompt Render(Conversation conversation) const;

  // Asks for a reply without reasoning, or with as little as the model allows. The conversation
  // then borrows from this.
  void DisableThinking(Conversation& conversation) const;

  // The markup in which the model's own format writes a call. Null if it has none that is known.
  const CallMarkup* call_markup() const { return call_markup_; }

  // The model's tokenizer config, with the template that is in use.
  const TokenizerConfig& config() const { return config_; }

  // Covers all that decides a prompt, apart from the request, the tokenizer and the date.
  std::uint64_t digest() const;

 private:
  // A template, and the markers that it spells.
  struct Format {
    std::shared_ptr<const ChatTemplate> program;
    std::vector<TokenId> markers;
  };

  Format MakeFormat(std::string_view source, std::shared_ptr<const ChatTemplate> program) const;
  void CompileOwnTemplates();
  void ProbeTemplates(const TemplateProbe& probe);
  Format ChooseFormat(const Conversation& conversation, bool has_tools) const;
  bool TemplatesSpell(std::string_view word) const;
  bool TemplatesQuote(std::string_view word) const;
  const CallMarkup* CallsInUse() const;
  PromptText RenderTemplate(Conversation conversation, Json variables) const;

  const Tokenizer* tokenizer_;
  TokenizerConfig config_;
  ChatOptions options_;
  const CallMarkup* parsed_calls_;
  Format format_;
  Format tool_format_;  // Some models have a second template, for requests with tools.
  std::vector<TokenId> common_markers_;  // These are guarded whoever writes the prompt.
  std::string why_no_template_;
  const PromptWriter* writer_ = nullptr;  // If set, it writes prompts instead of the templates.
  const CallMarkup* call_markup_ = nullptr;
  TemplateDemands demands_;
  bool knows_deferral_ = false;  // The templates decide themselves how to show a deferred tool.
  bool knows_effort_none_ = false;
  bool knows_effort_no_think_ = false;  // The effort alone turns reasoning on and off.
  TemplateOmissions omitted_with_tools_;
  TemplateOmissions omitted_without_tools_;
};

}  // namespace lockstep
