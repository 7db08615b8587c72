#include "protocol/dialect.h"

#include "base/log.h"

namespace lockstep {
namespace {

const char* ParserName(CallFormat format) {
  if (format == CallFormat::kHermes) return "hermes";
  if (format == CallFormat::kQwenXml) return "qwen3_coder";
  return format == CallFormat::kLlama ? "llama3_json" : "openai";
}

}  // namespace

Dialect ChooseDialect(const DialectOptions& options, CallFormat templated) {
  const CallFormat named = options.tool_call_parser;
  Dialect dialect{.reasoning = options.reasoning_parser,
                  .calls = named,
                  .auto_tool_choice = options.enable_auto_tool_choice,
                  .strictness = options.strictness};
  if (named != CallFormat::kNone && templated != CallFormat::kNone && named != templated) {
    LogWarning(
        "--tool-call-parser is {0}, but the chat template writes calls as {1} reads them. Both "
        "formats are read. To stop this warning, pass --tool-call-parser {1}.",
        ParserName(named), ParserName(templated));
    dialect.calls = templated;
    dialect.other_calls = named;
  }
  if (templated == CallFormat::kHarmony || dialect.calls == CallFormat::kHarmony ||
      dialect.reasoning == ReasoningFormat::kHarmony) {
    dialect.reasoning = ReasoningFormat::kHarmony;
    if (dialect.calls != CallFormat::kHarmony) dialect.other_calls = dialect.calls;
    dialect.calls = CallFormat::kHarmony;
    dialect.auto_tool_choice = true;
  }
  return dialect;
}

}  // namespace lockstep
