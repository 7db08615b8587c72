#include "protocol/chat/output_rules.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "grammar/reasoning_state.h"
#include "grammar/spelt_markers.h"
#include "protocol/call_grammar.h"
#include "protocol/dialects/registry.h"

namespace lockstep {
namespace {

using Choice = ToolUse::Choice;
using Kind = Constraint::Kind;

// Where a grammar takes hold.
enum class Start {
  kAfterReasoning,
  kAtAnswer,     // At the first token, and there is no reasoning.
  kAtReasoning,  // At the first token, and the grammar has room for reasoning.
};

const GrammarCompiler& Compiler(const ApiContext& context) {
  if (context.grammars != nullptr) return *context.grammars;
  throw Error("A constraint needs a tokenizer. Start the server with --tokenizer.");
}

// Only a stop token can follow a finished grammar, so none of them may be ignored.
std::vector<TokenId> GrammarStopTokens(StopOptions& stopping, const ApiContext& context) {
  stopping.ignore_eos = false;
  std::vector<TokenId> tokens = context.limits.eos_tokens;
  tokens.insert(tokens.end(), stopping.stop_token_ids.begin(), stopping.stop_token_ids.end());
  return tokens;
}

void AddStopMarkers(const ReasoningMarkup& markup, StopOptions& stopping,
                    const ApiContext& context) {
  for (const std::string_view spelling : markup.stop_markers()) {
    const auto token = context.tokenizer().Find(spelling);
    if (token && std::ranges::count(context.limits.eos_tokens, *token) == 0) {
      stopping.stop_token_ids.push_back(*token);
    }
  }
}

Start ChooseStart(const OutputOptions& options, const ApiContext& context) {
  if (!context.options.dialect.enable_in_reasoning) return Start::kAfterReasoning;
  if (!options.constraint) {
    return options.tool_use.forced() ? Start::kAtAnswer : Start::kAfterReasoning;
  }
  // A structural tag may allow free text, in which the model would reason all the same.
  const auto& constraint = *options.constraint;
  if (constraint.kind == Kind::kStructuralTag) return Start::kAtReasoning;
  const ReasoningMarkup* markup = context.dialect.reasoning;
  const auto spells = [&](const std::string& text) {
    return markup != nullptr && markup->IsSpeltIn(text);
  };
  const bool spells_marker =
      constraint.kind != Kind::kJsonSchema &&
      (spells(constraint.text) || std::ranges::any_of(constraint.choices, spells));
  return spells_marker ? Start::kAtReasoning : Start::kAtAnswer;
}

// Where the model may call a tool, a constraint on the answer joins the grammar of the calls. This
// takes such a constraint out of `options`, and returns it unless a call is forced.
std::optional<Constraint> TakeAnswer(OutputOptions& options, const ChatPrompt& prompt,
                                     const Dialect& dialect) {
  ToolUse& use = options.tool_use;
  if (!options.constraint || !options.constraint->answer_only || use.choice == Choice::kNone) {
    return std::nullopt;
  }
  // A message that is continued cannot become a call, if calls are messages of their own.
  if (!use.forced() && dialect.separate_messages() && prompt.continues) return std::nullopt;
  std::optional<Constraint> answer = std::exchange(options.constraint, std::nullopt);
  use.bound = true;
  if (use.forced()) answer.reset();
  return answer;
}

// As in vLLM, a budget counts from the marker that opens the reasoning, which may be in the prompt.
int BudgetLeft(std::optional<int> budget, const ReplyOpening& opening, const ApiContext& context) {
  if (!budget) return -1;
  const std::string_view begun = context.dialect.reasoning->BegunIn(opening);
  return std::max(0, *budget - Count(context.tokenizer().Encode(begun, false)));
}

bool BindsCalls(const OutputOptions& options) {
  return !options.constraint && options.tool_use.bound;
}

OutputSyntax ChooseSyntax(const OutputOptions& options, const Dialect& dialect) {
  const ToolUse& use = options.tool_use;
  OutputSyntax syntax{.reasoning = dialect.reasoning,
                      .include_reasoning = options.include_reasoning,
                      .parallel_calls = use.parallel,
                      .types = use.types};
  if (use.choice == Choice::kNone) return syntax;
  if (use.forced() && options.constraint) {
    throw RequestError("tool_choice",
                       "`tool_choice` forces a call, so `{}` cannot constrain the output too. "
                       "Leave one of them out.",
                       options.constraint->field);
  }
  syntax.calls = dialect.calls;
  if (dialect.calls == nullptr) {
    syntax.calls = use.choice == Choice::kNamed ? &BareArgumentsCalls() : &JsonListCalls();
    syntax.function = use.tools.front().name;
  }
  if (!BindsCalls(options)) syntax.other_calls = dialect.other_calls;
  return syntax;
}

// Puts `gates` in front of `answer`, which may be empty. They end where the parser of `syntax` ends
// the reasoning: at a token if there is one for that, and otherwise at the marker's text.
GrammarStarter BehindGates(std::vector<ReasoningGate> gates, GrammarStarter answer,
                           const OutputSyntax& syntax, const ApiContext& context) {
  return [gates = std::move(gates), answer = std::move(answer), &tokenizer = context.tokenizer(),
          head_size = context.limits.vocab_size, by_text = !syntax.reasoning_ends_by_token,
          implicit_end = syntax.reasoning != nullptr ? syntax.reasoning->ImplicitEnd(syntax) : ""] {
    std::unique_ptr<GrammarState> state = answer ? answer() : nullptr;
    for (auto gate = gates.rbegin(); gate != gates.rend(); ++gate) {
      // A gate without any budget forces its own spelling.
      auto spelt = by_text && gate->budget != 0
                       ? std::make_shared<const SpeltMarkers>(tokenizer, *gate, implicit_end)
                       : nullptr;
      state = AfterReasoning(*gate, std::move(state), head_size, std::move(spelt));
    }
    return state;
  };
}

}  // namespace

GrammarStarter BindText(Constraint constraint, GenerationSpec& spec, const ApiContext& context) {
  return [&compiler = Compiler(context), constraint = std::move(constraint),
          stops = GrammarStopTokens(spec.options.stopping, context)] {
    return compiler.Start(constraint, stops);
  };
}

MessageRules ChooseMessageRules(OutputOptions options, const ChatPrompt& prompt,
                                GenerationSpec& spec, const ApiContext& context) {
  const Start start = ChooseStart(options, context);
  std::optional<Constraint> format = TakeAnswer(options, prompt, context.dialect);
  OutputSyntax syntax = ChooseSyntax(options, context.dialect);
  if (format) syntax.call_openings = syntax.calls->Openings(options.tool_use.tools);
  const ReasoningMarkup* reasoning = syntax.reasoning;
  const bool separate_messages = context.dialect.separate_messages();
  const bool has_constraint = options.constraint.has_value();
  const bool bound = has_constraint || BindsCalls(options);
  syntax.answer_is_bound = has_constraint || format.has_value();
  syntax.calls_are_bound = bound;
  const ReplyOpening opening{prompt.content, prompt.continues, prompt.thinking,
                             prompt.asks_to_think};
  // An answer that is a message of its own begins with a header, even if no reasoning precedes it.
  syntax.starts_in_answer = reasoning == nullptr || reasoning->StartsInAnswer(opening) ||
                            (start == Start::kAtAnswer && !separate_messages);
  if (!syntax.starts_in_answer) {
    syntax.starts_in_reasoning = reasoning->IsOpenedBy(opening);
    syntax.reasoning_stands_in =
        prompt.needs_content && reasoning->can_stand_in() && syntax.include_reasoning;
  }

  const std::optional<int> budget = options.thinking_token_budget;
  if (budget && (reasoning == nullptr || start == Start::kAtReasoning)) {
    throw RequestError(
        "thinking_token_budget",
        "`thinking_token_budget` needs a server started with --reasoning-parser, and "
        "reasoning that no constraint binds.");
  }
  if (separate_messages && prompt.continues && BindsCalls(options)) {
    throw RequestError("continue_final_message",
                       "This model's calls are messages of their own, so a message cannot be "
                       "continued with forced or strict tools.");
  }
  StopOptions& stopping = spec.options.stopping;
  if (reasoning != nullptr && (bound || !stopping.ignore_eos)) {
    AddStopMarkers(*reasoning, stopping, context);
  }
  if (!bound && (!budget || syntax.starts_in_answer)) return {std::move(syntax), nullptr};

  const int budget_left = syntax.starts_in_answer ? -1 : BudgetLeft(budget, opening, context);
  std::vector<ReasoningGate> gates;
  const Tokenizer& tokenizer = context.tokenizer();
  if (!syntax.starts_in_answer && start != Start::kAtReasoning) {
    gates = reasoning->Gates({.reasons = start == Start::kAfterReasoning,
                              .budget = budget_left,
                              .binds_text = has_constraint},
                             syntax, tokenizer);
  }
  syntax.reasoning_ends_by_token =
      std::ranges::any_of(gates, [](const ReasoningGate& gate) { return gate.end.size() == 1; });
  GrammarStarter answer;
  if (has_constraint) {
    answer = BindText(std::move(*options.constraint), spec, context);
  } else if (bound) {
    CallGrammar grammar{.markup = syntax.calls,
                        .use = std::move(options.tool_use),
                        .padding = syntax.starts_in_answer ? "" : reasoning->padding(),
                        .any_whitespace = !context.options.dialect.disable_any_whitespace,
                        .answer = std::move(format)};
    answer = [&compiler = Compiler(context), grammar = std::move(grammar),
              stops = GrammarStopTokens(stopping, context)] {
      return StartCallGrammar(grammar, compiler, stops);
    };
  }
  GrammarStarter gated = BehindGates(std::move(gates), std::move(answer), syntax, context);
  return {std::move(syntax), std::move(gated), budget_left};
}

}  // namespace lockstep
