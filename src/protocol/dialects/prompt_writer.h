#pragma once

#include <string_view>

#include "base/json_fwd.h"
#include "text/prompt_text.h"

namespace lockstep {

class CallMarkup;
class Tokenizer;
struct ChatOptions;
struct Conversation;
struct TokenizerConfig;

// What a writer knows of the server and its model.
struct PromptSetting {
  const ChatOptions& options;
  const TokenizerConfig& config;
  const Tokenizer* tokenizer;  // Null if the model has none.
};

// Writes prompts in code, for a model whose chat template is missing or only approximates the
// format that it was trained on. Writers are immutable singletons, and registry.h lists them.
class PromptWriter {
 public:
  virtual ~PromptWriter() = default;

  // The name of the format, for the log.
  virtual std::string_view name() const = 0;

  // The value of --tokenizer-mode that selects this writer. Without one, it may suit under any
  // mode.
  virtual std::string_view mode() const { return {}; }

  // Whether this is to replace the model's own template, unless a mode says so. `tokenizer` is null
  // if the model has none, and `templated` is the markup of calls that its template shows, if any.
  virtual bool Suits(const TokenizerConfig& config, const Tokenizer* tokenizer,
                     const CallMarkup* templated) const = 0;

  virtual const CallMarkup& calls(const TokenizerConfig& config) const = 0;

  // The format's markers as one text. A user's text must not produce them as tokens.
  virtual std::string_view markers() const = 0;

  // Throws ConfigError if this cannot write the prompts of a model.
  virtual void Check(const TokenizerConfig& /*config*/) const {}

  // `variables` are those that a template would get. Throws RequestError.
  virtual PromptText Write(const Conversation& conversation, const Json& variables,
                           const PromptSetting& setting) const = 0;
};

}  // namespace lockstep
