#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "grammar/grammar_compiler.h"
#include "protocol/chat/tool_use.h"
#include "protocol/dialects/markup.h"

namespace lockstep {

// A grammar for calls in one markup: at least one if they are forced, or else any among free text.
// With an `answer`, the text is either calls alone or that answer.
struct CallGrammar {
  const CallMarkup* markup = nullptr;
  ToolUse use;
  std::string_view padding;  // Unless it is empty, this text may come first.
  bool any_whitespace = true;
  std::optional<Constraint> answer;  // Of JSON. Its options then hold for the calls too.
};

// Starts the grammar as GrammarCompiler::Start does. A schema that the compiler refuses is an error
// if it is the answer's, or if its tool is strict. Any other tool with such a schema may get any
// object as its arguments.
std::unique_ptr<GrammarState> StartCallGrammar(CallGrammar grammar, const GrammarCompiler& compiler,
                                               std::span<const TokenId> stop_tokens);

}  // namespace lockstep
