#include "protocol/call_grammar.h"

#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "protocol/parsers/json_text.h"
#include "protocol/parsers/markers.h"

namespace lockstep {
namespace {

// With more tools than this, a refusal is not traced to the tool at fault.
constexpr int kMaxToolsTried = 128;

// Formats of a structural tag, as JSON text.

std::string Quoted(std::string_view text) { return '"' + EscapeJson(text) + '"'; }

std::string Text(std::string_view text) {
  return fmt::format(R"({{"type":"const_string","value":{}}})", Quoted(text));
}

std::string Group(const char* type, const std::vector<std::string>& elements) {
  return fmt::format(R"({{"type":"{}","elements":[{}]}})", type, fmt::join(elements, ","));
}
std::string Sequence(const std::vector<std::string>& parts) { return Group("sequence", parts); }
std::string Either(const std::vector<std::string>& choices) { return Group("or", choices); }

std::string Optional(std::string_view content) {
  return fmt::format(R"({{"type":"optional","content":{}}})", content);
}

std::string Tag(std::string_view begin, std::string_view content, std::string_view end) {
  return fmt::format(R"({{"type":"tag","begin":{},"content":{},"end":{}}})", Quoted(begin), content,
                     Quoted(end));
}

std::string Arguments(const Tool& tool, const char* style = "json") {
  return fmt::format(R"({{"type":"json_schema","style":"{}","json_schema":{}}})", style,
                     tool.schema);
}

constexpr const char* kAnyText = R"({"type":"any_text"})";

std::string CallTag(CallFormat format, const Tool& tool) {
  const std::string name = Quoted(tool.name);
  switch (format) {
    case CallFormat::kHermes:
      return Tag(fmt::format("<tool_call>\n{{\"name\": {}, \"arguments\": ", name), Arguments(tool),
                 "}\n</tool_call>");
    case CallFormat::kQwenXml:
      return Tag(fmt::format("<tool_call>\n<function={}>\n", tool.name),
                 Arguments(tool, "qwen_xml"), "</function>\n</tool_call>");
    case CallFormat::kHarmony:
      // The model writes the first header, and its template the second.
      return Sequence(
          {Either({Text(fmt::format("<|channel|>commentary to=functions.{} <|constrain|>json",
                                    tool.name)),
                   Text(fmt::format(" to=functions.{}<|channel|>commentary json", tool.name))}),
           Text(marker::kMessage), Arguments(tool)});
    case CallFormat::kArguments:
      return Arguments(tool);
    default:
      return Tag(fmt::format(R"({{"name": {}, "parameters": )", name), Arguments(tool), "}");
  }
}

std::string Calls(const CallGrammar& grammar, std::span<const Tool> tools) {
  std::vector<std::string> calls;
  for (const Tool& tool : tools) calls.push_back(CallTag(grammar.format, tool));
  const bool forced = grammar.use.forced();
  const auto tags = [&] {
    return fmt::format(R"("tags":[{}],"at_least_one":{},"stop_after_first":{})",
                       fmt::join(calls, ","), forced || grammar.format == CallFormat::kLlama,
                       !grammar.use.parallel);
  };
  const auto separated = [&](std::string_view separator) {
    return fmt::format(R"({{"type":"tags_with_separator","separator":{},{}}})", Quoted(separator),
                       tags());
  };
  switch (grammar.format) {
    case CallFormat::kArguments:
      return calls.front();
    case CallFormat::kJsonList:
      return Sequence({Text("["), separated(", "), Text("]")});
    case CallFormat::kHarmony:
      if (!forced) calls.push_back(Sequence({Text("<|channel|>final<|message|>"), kAnyText}));
      return Either(calls);
    case CallFormat::kLlama: {
      std::string list = Sequence({Optional(Text(marker::kPythonTag)), separated("; ")});
      constexpr const char* kStartOfProse = R"({"type":"regex","pattern":"[^{< \\t\\r\\n]"})";
      return forced ? list : Either({list, Sequence({kStartOfProse, kAnyText})});
    }
    default:
      if (forced) return separated("\n");
      // The XML parser would take <function= for a call even without the trigger.
      return fmt::format(
          R"({{"type":"triggered_tags","triggers":["<tool_call>"],"excludes":[{}],{}}})",
          grammar.format == CallFormat::kQwenXml ? Quoted(marker::kFunction) : "", tags());
  }
}

Constraint Describe(const CallGrammar& grammar, std::span<const Tool> tools) {
  std::string format = Calls(grammar, tools);
  if (grammar.after_think) format = Sequence({Optional(Text("\n\n")), format});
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

  // They are too much together.
  for (Tool& tool : tools) {
    if (!tool.strict) tool.schema = kAnyArguments;
  }
  return compiler.Start(Describe(grammar, tools), stop_tokens);
}

}  // namespace lockstep
