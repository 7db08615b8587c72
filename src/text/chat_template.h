#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "text/prompt_text.h"

namespace lockstep {

// A Jinja chat template, rendered as transformers renders it. Immutable, so any thread may use it.
class ChatTemplate {
 public:
  // Throws an Error with the line of a syntax error or of a construct that is not supported.
  explicit ChatTemplate(std::string_view source);
  ~ChatTemplate();
  ChatTemplate(ChatTemplate&&) noexcept;
  ChatTemplate& operator=(ChatTemplate&&) noexcept;

  // `variables` is an object: messages, tools, add_generation_prompt, bos_token and so on. Throws
  // Error if the template raises, or passes a limit on depth, steps or output.
  //
  // As in apply_chat_template, `tools` and `documents` default to null, a message loses its null
  // fields, and its `reasoning`, `thinking` or `reasoning_content` is offered as the latter two.
  // strftime_now gives the date in $VLLM_SYSTEM_START_DATE, if that is set.
  std::string Render(const Json& variables) const;

  // Renders the same text, and notes where the template has put the `quoted` bytes. Those lie
  // in the strings and keys of `variables`, and do not overlap.
  PromptText Render(const Json& variables, std::span<const QuotedBytes> quoted) const;

  // Whether the template loops over a message's content, and so expects parts, not a string.
  bool ExpectsContentParts() const;

 private:
  struct Program;
  std::unique_ptr<const Program> program_;
};

}  // namespace lockstep
