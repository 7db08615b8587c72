#include "protocol/dialect.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/ids.h"
#include "base/log.h"
#include "protocol/dialects/registry.h"

namespace lockstep {
namespace {

// The markup that the flags ask for, in the model's own variant.
const CallMarkup* RequestedCalls(const DialectOptions& options, const CallMarkup* templated,
                                 const Tokenizer* tokenizer) {
  const CallMarkup* named = options.tool_call_parser;
  if (named != nullptr) {
    const std::string_view family = named->info().family;
    const bool is_variant =
        templated != nullptr && !family.empty() && family == templated->info().family;
    return is_variant ? templated : ChooseVariant(named, tokenizer);
  }
  if (!options.enable_auto_tool_choice) return nullptr;
  if (templated == nullptr) {
    throw ConfigError(
        "--enable-auto-tool-choice needs --tool-call-parser, since the chat template shows no "
        "known format of calls. Choose from {}.",
        CallParserNames());
  }
  LogInfo("Tool calls are read by {}, as the chat template shows them.",
          templated->info().names.front());
  return templated;
}

}  // namespace

bool Dialect::separate_messages() const {
  return reasoning != nullptr && reasoning->calls() != nullptr;
}

Dialect ChooseDialect(const DialectOptions& options, const CallMarkup* templated,
                      const Tokenizer* tokenizer) {
  const CallMarkup* named = RequestedCalls(options, templated, tokenizer);
  Dialect dialect{.reasoning = ChooseVariant(options.reasoning_parser, tokenizer),
                  .calls = named,
                  .auto_tool_choice = options.enable_auto_tool_choice,
                  .strictness = options.strictness};
  if (named != nullptr && templated != nullptr && named != templated) {
    LogWarning(
        "--tool-call-parser is {0}, but the chat template writes calls as {1} reads them. Both "
        "formats are read. To stop this warning, pass --tool-call-parser {1}.",
        named->info().names.front(), templated->info().names.front());
    dialect.calls = templated;
    dialect.other_calls = named;
  }
  const CallMarkup* written = templated != nullptr ? templated : named;
  if (written != nullptr && written->reasoning() != nullptr)
    dialect.reasoning = written->reasoning();
  if (dialect.separate_messages()) {
    if (dialect.calls != dialect.reasoning->calls()) dialect.other_calls = dialect.calls;
    dialect.calls = dialect.reasoning->calls();
    dialect.auto_tool_choice = true;
  }
  return dialect;
}

// The bindings name every member, so a new one does not compile until it is considered here.
std::string DescribeParsers(const Dialect& dialect, const DialectOptions& flags) {
  const auto& [reasoning, calls, other_calls, auto_tool_choice, strictness] = dialect;
  // The flags that are not printed have gone into `dialect`.
  const auto& [auto_flag, call_flag, reasoning_flag, enable_in_reasoning, disable_any_whitespace,
               strictness_flag, disable_additional_properties] = flags;
  return fmt::format("{} {} {} {} {} {} {}{}", MarkupId(reasoning), MarkupId(calls),
                     MarkupId(other_calls), auto_tool_choice, ToIndex(strictness),
                     enable_in_reasoning, disable_any_whitespace,
                     disable_additional_properties ? " closed" : "");
}

}  // namespace lockstep
