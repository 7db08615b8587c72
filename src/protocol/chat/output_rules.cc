#include "protocol/chat/output_rules.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "grammar/reasoning_state.h"
#include "protocol/call_grammar.h"
#include "protocol/parsers/markers.h"
#include "protocol/parsers/output_parser.h"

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

void AddHarmonyStops(StopOptions& stopping, const ApiContext& context) {
  for (const std::string_view spelling : {marker::kCall, marker::kReturn}) {
    const auto token = context.tokenizer().Find(spelling);
    if (token && std::ranges::count(context.limits.eos_tokens, *token) == 0) {
      stopping.stop_token_ids.push_back(*token);
    }
  }
}

// Where `tag` last stands in the prompt, other than in what a user or a tool wrote.
std::optional<std::size_t> FindLastTag(const PromptText& prompt, std::string_view tag) {
  for (std::size_t at = prompt.text.size(); at > 0;) {
    at = prompt.text.rfind(tag, at - 1);
    if (at == std::string::npos) break;
    if (LeastTrusted(Overlapping(prompt.quotations, at, at + tag.size())) != Author::kUser)
      return at;
  }
  return std::nullopt;
}

// Earlier turns can hold either tag, so only the end of a prompt tells.
bool PromptEndsReasoning(const ChatPrompt& prompt, ReasoningFormat format) {
  if (format == ReasoningFormat::kNone) return true;
  if (format == ReasoningFormat::kHarmony) return prompt.continues;
  const std::optional<std::size_t> opened = FindLastTag(prompt.content, marker::kThink);
  const std::optional<std::size_t> closed = FindLastTag(prompt.content, marker::kThinkEnd);
  const std::size_t end = prompt.content.text.find_last_not_of(kBlanks) + 1;
  if (opened && *opened + marker::kThink.size() == end) return false;
  if (closed && *closed + marker::kThinkEnd.size() == end) return true;
  if (!prompt.continues) return format == ReasoningFormat::kQwen3 && !prompt.thinking;
  return !opened || closed > opened;
}

Start ChooseStart(const OutputOptions& demands, const ApiContext& context) {
  const bool in_reasoning = context.options.dialect.enable_in_reasoning;
  if (!in_reasoning && demands.include_reasoning) return Start::kAfterReasoning;
  if (!demands.constraint) {
    return demands.tool_use.forced() ? Start::kAtAnswer : Start::kAfterReasoning;
  }
  // A structural tag may allow free text, in which the model would reason all the same.
  const auto& constraint = *demands.constraint;
  if (constraint.kind == Kind::kStructuralTag) {
    return in_reasoning ? Start::kAtReasoning : Start::kAfterReasoning;
  }
  const char* sign = context.dialect.reasoning == ReasoningFormat::kHarmony ? "channel" : "/think";
  const auto has_sign = [&](const std::string& text) {
    return text.find(sign) != std::string::npos;
  };
  const bool spells_marker =
      constraint.kind != Kind::kJsonSchema &&
      (has_sign(constraint.text) || std::ranges::any_of(constraint.choices, has_sign));
  return spells_marker ? Start::kAtReasoning : Start::kAtAnswer;
}

bool BindsCalls(const OutputOptions& demands) {
  return !demands.constraint && demands.tool_use.bound;
}

OutputSyntax ChooseSyntax(const OutputOptions& demands, const Dialect& dialect) {
  const ToolUse& use = demands.tool_use;
  OutputSyntax syntax{.reasoning = dialect.reasoning,
                      .include_reasoning = demands.include_reasoning,
                      .parallel_calls = use.parallel,
                      .types = use.types};
  if (use.choice == Choice::kNone) return syntax;
  if (use.forced() && demands.constraint) {
    throw RequestError("tool_choice",
                       "`tool_choice` forces a call, so `{}` cannot constrain the output too. "
                       "Leave one of them out.",
                       demands.constraint->field);
  }
  syntax.calls = dialect.calls;
  if (dialect.calls == CallFormat::kNone) {
    syntax.calls = use.choice == Choice::kNamed ? CallFormat::kArguments : CallFormat::kJsonList;
    syntax.function = use.tools.front().name;
  }
  if (!BindsCalls(demands)) syntax.other_calls = dialect.other_calls;
  return syntax;
}

// What comes before the answer's own grammar, in order. Each stretch is free until its gate's end.
std::vector<ReasoningGate> GatesBeforeAnswer(const OutputSyntax& syntax, Start start,
                                             bool has_constraint, int budget,
                                             const Tokenizer& tokenizer) {
  const auto spell = [&](std::string_view text) { return tokenizer.Encode(text, false); };
  const auto forced = [&](std::string_view text) {
    return ReasoningGate{.end = spell(text), .budget = 0};
  };
  std::vector<ReasoningGate> gates;
  if (syntax.starts_in_answer || start == Start::kAtReasoning) return gates;
  if (syntax.reasoning != ReasoningFormat::kHarmony) {
    gates.push_back({.end = spell(marker::kThinkEnd), .budget = budget});
    const auto call = tokenizer.Find(marker::kToolCall);
    if (call && syntax.CallEndsReasoning()) gates.back().implicit_ends = {*call};
    return gates;
  }
  // Harmony has many ways to spell a header. Were the model to choose, it could pass the gate by.
  if (start == Start::kAfterReasoning) {
    gates = {forced("<|channel|>analysis<|message|>"),
             {.end = spell(marker::kEnd), .budget = budget},
             forced("<|start|>assistant")};
  }
  if (has_constraint) gates.push_back(forced("<|channel|>final<|message|>"));
  return gates;
}

}  // namespace

GrammarStarter BindText(Constraint constraint, GenerationSpec& spec, const ApiContext& context) {
  return [&compiler = Compiler(context), constraint = std::move(constraint),
          stops = GrammarStopTokens(spec.options.stopping, context)] {
    return compiler.Start(constraint, stops);
  };
}

MessageRules ChooseMessageRules(OutputOptions demands, const ChatPrompt& prompt,
                                GenerationSpec& spec, const ApiContext& context) {
  OutputSyntax syntax = ChooseSyntax(demands, context.dialect);
  const bool harmony = syntax.reasoning == ReasoningFormat::kHarmony;
  const bool has_constraint = demands.constraint.has_value();
  const bool bound = has_constraint || BindsCalls(demands);
  const Start start = ChooseStart(demands, context);
  syntax.starts_in_answer =
      PromptEndsReasoning(prompt, syntax.reasoning) || (start == Start::kAtAnswer && !harmony);

  const std::optional<int> budget = demands.thinking_token_budget;
  if (budget && (syntax.reasoning == ReasoningFormat::kNone || start == Start::kAtReasoning)) {
    throw RequestError(
        "thinking_token_budget",
        "`thinking_token_budget` needs a server started with --reasoning-parser, and "
        "reasoning that no constraint binds.");
  }
  if (harmony && prompt.continues && BindsCalls(demands)) {
    throw RequestError("continue_final_message",
                       "This model's calls are messages of their own, so a message cannot be "
                       "continued with forced or strict tools.");
  }
  StopOptions& stopping = spec.options.stopping;
  if (harmony && (bound || !stopping.ignore_eos)) AddHarmonyStops(stopping, context);
  if (!bound && (!budget || syntax.starts_in_answer)) return {std::move(syntax), nullptr};

  std::vector<ReasoningGate> gates =
      GatesBeforeAnswer(syntax, start, has_constraint, budget.value_or(-1), context.tokenizer());
  syntax.reasoning_ends_by_token =
      std::ranges::any_of(gates, [](const ReasoningGate& gate) { return gate.end.size() == 1; });
  GrammarStarter answer;
  if (has_constraint) {
    answer = BindText(std::move(*demands.constraint), spec, context);
  } else if (bound) {
    CallGrammar grammar{.format = syntax.calls,
                        .use = std::move(demands.tool_use),
                        .after_think = !harmony && !syntax.starts_in_answer,
                        .any_whitespace = !context.options.dialect.disable_any_whitespace};
    answer = [&compiler = Compiler(context), grammar = std::move(grammar),
              stops = GrammarStopTokens(stopping, context)] {
      return StartCallGrammar(grammar, compiler, stops);
    };
  }
  return {std::move(syntax), [answer = std::move(answer), gates = std::move(gates),
                              head_size = context.limits.vocab_size] {
            std::unique_ptr<GrammarState> state = answer ? answer() : nullptr;
            for (auto gate = gates.rbegin(); gate != gates.rend(); ++gate) {
              state = AfterReasoning(*gate, std::move(state), head_size);
            }
            return state;
          }};
}

}  // namespace lockstep
