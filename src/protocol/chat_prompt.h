#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/json_fwd.h"
#include "protocol/field.h"
#include "protocol/parsers/output_syntax.h"
#include "text/chat_template.h"
#include "text/tokenizer_config.h"

namespace lockstep {

struct ChatOptions {
  std::shared_ptr<const ChatTemplate> chat_template;  // If set, it replaces the model's.
  std::shared_ptr<const Json> default_kwargs;         // If set, an object of template variables.
  bool exclude_tools_when_tool_choice_none = false;
};

struct ChatPrompt {
  std::string text;
  std::string reply_role;
  std::string opening;     // The text of the last message, if it has the reply's role.
  bool continues = false;  // It ends inside that message.
  bool thinking = true;    // The template was not told otherwise by `enable_thinking`.
};

// Turns a conversation into a prompt. Immutable, so any thread may use it.
class ChatPrompter {
 public:
  // A model without a usable template is still served: that is logged, and Render refuses.
  ChatPrompter(const TokenizerConfig& config, ChatOptions options);

  // Reads `messages`, `tools` and the other fields of a chat request that reach the template.
  // Throws RequestError.
  ChatPrompt Render(const Field& body) const;

  // How the template writes a call; kNone if it does not, or in no format that is known here.
  CallFormat call_format() const { return call_format_; }

 private:
  void CompileOwnTemplates(const TokenizerConfig& config);
  CallFormat FindCallFormat() const;
  Json Variables(const Field& body) const;

  std::map<std::string, std::string> special_tokens_;
  std::shared_ptr<const Json> default_kwargs_;
  std::shared_ptr<const ChatTemplate> template_;
  std::shared_ptr<const ChatTemplate> tool_template_;  // Some models have a second, for tools.
  std::string why_no_template_;
  bool exclude_unusable_tools_;
  CallFormat call_format_ = CallFormat::kNone;
};

}  // namespace lockstep
