#include "base/json.h"
#include "cli/flags/groups.h"
#include "cli/parsing/flag_values.h"
#include "protocol/dialects/registry.h"

namespace lockstep {
namespace {

const ReasoningMarkup* ReadReasoningParser(Text text) {
  return text.empty() ? nullptr : &FindReasoningMarkup(text);
}

void ReadStructuredOutputsConfig(Text text, DialectOptions& dialect) {
  const auto config = ReadObject(text);
  for (const Field& value : Field(*config).Members(Count(*config))) {
    const std::string_view key = value.key();
    if (key == "enable_in_reasoning") {
      dialect.enable_in_reasoning = *value.Bool();
    } else if (key == "disable_any_whitespace") {
      dialect.disable_any_whitespace = *value.Bool();
    } else if (key == "reasoning_parser") {
      dialect.reasoning_parser = ReadReasoningParser(std::string(*value.String()));
    } else if (key != "backend" && key != "disable_fallback") {
      value.Refuse(
          "is not enable_in_reasoning, disable_any_whitespace, reasoning_parser or backend.");
    }
  }
}

}  // namespace

void AddToolFlags(FlagSet& flags, DialectOptions& dialect, ChatOptions& chat) {
  flags.Group("Tools, reasoning and structured output");
  flags.Value("--tool-call-parser", "NAME", CallParserNames(),
              [&](Text text) { dialect.tool_call_parser = &FindCallMarkup(text); });
  flags.Toggle("--enable-auto-tool-choice", "Let the model decide whether to call a tool",
               [&](bool on) { dialect.enable_auto_tool_choice = on; });
  flags.Value("--tool-strict-level", "NAME",
              "When a grammar binds calls: auto (if a tool is strict), function or parameter",
              [&](Text text) {
                const auto level =
                    ReadChoice<ToolStrictness>(text, {{"auto", ToolStrictness::kAuto},
                                                      {"function", ToolStrictness::kFunction},
                                                      {"parameter", ToolStrictness::kParameter}});
                if (dialect.strictness != ToolStrictness::kNever) dialect.strictness = level;
              });
  if (!ReadSwitchVariable("VLLM_ENFORCE_STRICT_TOOL_CALLING", true)) {
    dialect.strictness = ToolStrictness::kNever;
  }
  flags.Toggle("--exclude-tools-when-tool-choice-none", "Keep unusable tools out of the prompt",
               [&](bool on) { chat.exclude_tools_when_tool_choice_none = on; });
  flags.Value("--structured-outputs-config", "JSON", "enable_in_reasoning, disable_any_whitespace",
              [&](Text text) { ReadStructuredOutputsConfig(text, dialect); });
  flags.Value("--reasoning-parser", "NAME", ReasoningParserNames(),
              [&](Text text) { dialect.reasoning_parser = ReadReasoningParser(text); });
}

}  // namespace lockstep
