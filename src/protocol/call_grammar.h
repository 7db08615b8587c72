#pragma once

#include <memory>
#include <span>

#include "grammar/grammar_compiler.h"
#include "protocol/chat/tool_use.h"
#include "protocol/parsers/output_syntax.h"

namespace lockstep {

// A grammar for calls in one format: at least one if they are forced, or else any among free text.
// In harmony it begins after "<|start|>assistant".
struct CallGrammar {
  CallFormat format = CallFormat::kNone;
  ToolUse use;
  bool after_think = false;  // It allows the blank line that models put after </think>.
  bool any_whitespace = true;
};

// As GrammarCompiler::Start. A schema that the compiler refuses is an error if its tool is strict,
// and otherwise gives way to any JSON object.
std::unique_ptr<GrammarState> StartCallGrammar(CallGrammar grammar, const GrammarCompiler& compiler,
                                               std::span<const TokenId> stop_tokens);

}  // namespace lockstep
