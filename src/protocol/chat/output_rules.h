#pragma once

#include <optional>

#include "grammar/constraint.h"
#include "protocol/api_context.h"
#include "protocol/chat/tool_use.h"
#include "protocol/generation.h"
#include "protocol/parsers/output_syntax.h"

// Decides what binds an output and how it is parsed. The two must agree on where reasoning ends and
// how calls are written, so both are decided here. The results borrow the context. The
// functions throw RequestError.
namespace lockstep {

// What a request asks of a message, in the terms that all routes share.
struct OutputOptions {
  std::optional<Constraint> constraint;
  ToolUse tool_use;
  bool include_reasoning = true;
  std::optional<int> thinking_token_budget;
};

// Binds all of the output to `constraint`. Call it once the stop options in `spec` are final.
GrammarStarter BindText(Constraint constraint, GenerationSpec& spec, const ApiContext& context);

struct MessageRules {
  OutputSyntax syntax;
  GrammarStarter start_grammar;  // Empty if nothing binds the output.
  int budget_left = -1;  // The tokens for which the reply may reason, or negative for no limit.

  // If so, the reply has no token ids or log-probabilities, which would spell the reasoning out.
  bool hides_reasoning() const { return syntax.reasoning != nullptr && !syntax.include_reasoning; }
};

// Chooses the rules for the reply to `prompt`, and adds to `spec` the tokens that end a message.
MessageRules ChooseMessageRules(OutputOptions options, const ChatPrompt& prompt,
                                GenerationSpec& spec, const ApiContext& context);

}  // namespace lockstep
