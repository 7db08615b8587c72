#include "protocol/call_grammar.h"

#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "protocol/dialects/shared/structural_tag.h"

namespace lockstep {
namespace {

// With more tools than this, a refusal is not traced to the tool at fault.
constexpr int kMaxToolsTried = 128;

Constraint Describe(const CallGrammar& grammar, std::span<const Tool> tools) {
  std::string format = grammar.markup->Grammar(
      {.tools = tools, .forced = grammar.use.forced(), .parallel = grammar.use.parallel});
  if (!grammar.padding.empty()) {
    format =
        structural::Sequence({structural::Optional(structural::Text(grammar.padding)), format});
  }
  return {.kind = Constraint::Kind::kStructuralTag,
          .text = fmt::format(R"({{"format":{}}})", format),
          .any_whitespace = grammar.any_whitespace,
          .field = "tools"};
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
  if (auto state = attempt(tools)) return state;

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
