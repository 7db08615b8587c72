#include <strings.h>

#include <algorithm>
#include <memory>
#include <string>

#include <fmt/format.h>

#include "base/json.h"
#include "base/log.h"
#include "cli/flags/groups.h"
#include "cli/parsing/flag_values.h"
#include "protocol/dialects/registry.h"

namespace lockstep {
namespace {

const ReasoningMarkup* ReadReasoningParser(Text text) {
  return text.empty() || strcasecmp(text.c_str(), "none") == 0 ? nullptr
                                                               : &FindReasoningMarkup(text);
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
    } else if (key == "disable_additional_properties") {
      dialect.disable_additional_properties = *value.Bool();
    } else if (key == "reasoning_parser_plugin") {
      if (!value.String()->empty())
        value.Refuse("names Python code, which this server cannot run.");
    } else if (key != "backend" && key != "disable_fallback") {
      value.Refuse(
          "is not enable_in_reasoning, disable_any_whitespace, disable_additional_properties, "
          "reasoning_parser or backend.");
    }
  }
}

// vLLM forces the end marker when a budget runs out, and it may then be any phrase. Here a markup
// knows its markers, so the flag can only repeat them. An empty value means the parser's own.
void CheckReasoningConfig(const Json& config, const ReasoningMarkup* parser) {
  const bool tagged = parser != nullptr && parser->calls() == nullptr;
  for (const Field& value : Field(config).Members(Count(config))) {
    const std::string_view key = value.key();
    const bool starts = key == "reasoning_start_str";
    const bool is_marker = starts || key == "reasoning_end_str";
    if (!is_marker && key != "reasoning_parser") {
      value.Refuse("is not reasoning_start_str, reasoning_end_str or reasoning_parser.");
    }
    const std::string_view given = *value.String();
    // --reasoning-parser overrides the key of that name.
    if (given.empty() || (!is_marker && parser != nullptr)) continue;
    if (!tagged) value.Refuse("needs a --reasoning-parser that has such a marker.");
    const auto marker_of = [&](const ReasoningMarkup* markup) {
      return starts ? markup->info().guarded_tags.front() : markup->info().guarded_tags.back();
    };
    const auto has_it = [&](const ReasoningMarkup* variant) {
      return variant->info().names == parser->info().names && marker_of(variant) == given;
    };
    if (std::ranges::none_of(ReasoningMarkups(), has_it)) {
      value.Refuse("must be the parser's own marker, {}.", marker_of(parser));
    }
  }
}

// A plugin only registers a parser under a name, so it is needless if that parser is built in.
template <typename Kind>
void AddPluginFlag(FlagSet& flags, const char* name, const char* parser_flag,
                   const Kind* const& parser) {
  const auto file = std::make_shared<std::string>();
  flags.Value(name, "FILE", fmt::format("Not run; {} must name a built-in parser", parser_flag),
              [file](Text text) { *file = text; });
  const auto check = [=, &parser] {
    if (file->empty()) return;
    if (parser == nullptr) {
      throw Error(
          "{}: It names Python code, which this server cannot run. Name a built-in parser with {}.",
          name, parser_flag);
    }
    LogInfo("{} is not run, since the parser that {} names is built in.", name, parser_flag);
  };
  flags.Then(check, {parser_flag});
}

void AddReasoningFlags(FlagSet& flags, DialectOptions& dialect) {
  flags.Value("--reasoning-parser", "NAME", ReasoningParserNames(),
              [&](Text text) { dialect.reasoning_parser = ReadReasoningParser(text); });
  flags.Group("");
  const auto config = std::make_shared<Json>(Json::object());
  flags.Value("--reasoning-config", "JSON", "Only the markers of --reasoning-parser",
              [config](Text text) { *config = *ReadObject(text); });
  const auto check = [config, &dialect] {
    try {
      CheckReasoningConfig(*config, dialect.reasoning_parser);
    } catch (const Error& error) {
      throw Error("--reasoning-config: {}", error.what());
    }
  };
  flags.Then(check, {"--reasoning-parser"});
}

}  // namespace

void AddToolFlags(FlagSet& flags, DialectOptions& dialect, ChatOptions& chat) {
  flags.Group("Tools, reasoning and structured output");
  flags.Value("--tool-call-parser", "NAME", CallParserNames(),
              [&](Text text) { dialect.tool_call_parser = &FindCallMarkup(text); });
  flags.Toggle("--enable-auto-tool-choice", "Let the model decide whether to call a tool",
               [&](bool on) { dialect.enable_auto_tool_choice = chat.auto_tool_choice = on; });
  flags.Value("--tool-strict-level", "NAME",
              "When a grammar binds calls: auto (if a tool is strict), function or parameter",
              [&](Text text) {
                const auto level =
                    ReadChoice<ToolStrictness>(text, {{"auto", ToolStrictness::kAuto},
                                                      {"function", ToolStrictness::kFunction},
                                                      {"parameter", ToolStrictness::kParameter}});
                if (dialect.strictness != ToolStrictness::kNever) dialect.strictness = level;
              });
  flags.Toggle("--exclude-tools-when-tool-choice-none", "Keep unusable tools out of the prompt",
               [&](bool on) { chat.exclude_tools_when_tool_choice_none = on; });
  flags.Value("--structured-outputs-config", "JSON",
              "enable_in_reasoning, disable_any_whitespace, disable_additional_properties",
              [&](Text text) { ReadStructuredOutputsConfig(text, dialect); });
  AddReasoningFlags(flags, dialect);
  AddPluginFlag(flags, "--tool-parser-plugin", "--tool-call-parser", dialect.tool_call_parser);
  AddPluginFlag(flags, "--reasoning-parser-plugin", "--reasoning-parser", dialect.reasoning_parser);
  const std::string modes = fmt::to_string(fmt::join(TokenizerModes(), ", "));
  flags.Value("--tokenizer-mode", "NAME", "Who writes prompts: " + modes,
              [&chat, modes](Text text) {
                if (std::ranges::count(TokenizerModes(), text) == 0) {
                  throw Error("\"{}\" is not supported. Choose from {}.", text, modes);
                }
                chat.tokenizer_mode = text;
              });
}

}  // namespace lockstep
