#include "protocol/call_grammar.h"

#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "protocol/dialects/shared/structural_tag.h"
#include "protocol/parsers/json_text.h"

namespace lockstep {
namespace {

// With more tools than this, a refusal is not traced to the tool at fault.
constexpr int kMaxToolsTried = 128;

Constraint Describe(const CallGrammar& grammar, std::span<const Tool> tools) {
  const std::optional<Constraint>& answer = grammar.answer;
  const AllowedCalls allowed{
      .tools = tools, .forced = grammar.use.forced() || answer, .parallel = grammar.use.parallel};
  std::string format;
  if (answer) {
    const bool any_object = answer->kind == Constraint::Kind::kJsonObject;
    format = grammar.markup->CallsOrAnswer(allowed, any_object ? kAnyArguments : answer->text);
  } else {
    format = grammar.markup->Grammar(allowed);
  }
  if (!grammar.padding.empty()) {
    format =
        structural::Sequence({structural::Optional(structural::Text(grammar.padding)), format});
  }
  Constraint constraint = answer.value_or(Constraint{.any_whitespace = grammar.any_whitespace});
  constraint.kind = Constraint::Kind::kStructuralTag;
  constraint.text = fmt::format(R"({{"format":{}}})", format);
  constraint.field = "tools";
  return constraint;
}

}  // namespace

std::unique_ptr<GrammarState> StartCallGrammar(CallGrammar grammar, const GrammarCompiler& compiler,
                                               std::span<const TokenId> stop_tokens) {
  const auto deadline = std::chrono::steady_clock::now() + GrammarCompilerOptions().timeout;
  std::string refusal;
  const auto attempt = [&](std::span<const Tool> tools) -> std::unique_ptr<GrammarState> {
    try {
      return compiler.Start(Describe(grammar, tools), stop_tokens);
    } catch (const RequestError& error) {
      // A timeout says nothing about a schema, and a reply must not depend on the clock.
      if (std::chrono::steady_clock::now() >= deadline) throw;
      refusal = error.what();
      return nullptr;
    }
  };
  std::vector<Tool>& tools = grammar.use.tools;
  const std::optional<Constraint>& answer = grammar.answer;
  // A schema that came as a string becomes part of the tag only if it is one JSON value.
  if (answer && answer->kind == Constraint::Kind::kJsonSchema && !IsJson(answer->text)) {
    throw RequestError(answer->field, "`{}` is not valid JSON.", answer->field);
  }
  if (auto state = attempt(tools)) return state;
  // If the answer is at fault, this throws an error that names its own field.
  if (answer) compiler.Start(*answer, stop_tokens);

  if (Count(tools) <= kMaxToolsTried) {
    for (Tool& tool : tools) {
      if (attempt({&tool, 1})) continue;
      if (tool.strict)
        throw RequestError("tools", "The strict tool {}: {}", Quote(tool.name), refusal);
      tool.schema = kAnyArguments;
    }
    if (auto state = attempt(tools)) return state;
  }

  // The schemas together exceed a limit, so only the strict ones are kept.
  for (Tool& tool : tools) {
    if (!tool.strict) tool.schema = kAnyArguments;
  }
  return compiler.Start(Describe(grammar, tools), stop_tokens);
}

}  // namespace lockstep
