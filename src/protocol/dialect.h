#pragma once

#include <string>

namespace lockstep {

class CallMarkup;
class ReasoningMarkup;
class Tokenizer;

// When a grammar binds calls that `tool_choice` does not force.
enum class ToolStrictness {
  kNever,
  kAuto,       // If a tool is strict.
  kFunction,   // Always.
  kParameter,  // Always, and every tool counts as strict.
};

// The flags for tool calls, reasoning and constraints.
struct DialectOptions {
  bool enable_auto_tool_choice = false;
  const CallMarkup* tool_call_parser = nullptr;
  const ReasoningMarkup* reasoning_parser = nullptr;
  bool enable_in_reasoning = false;  // A constraint binds from the first token.
  bool disable_any_whitespace = false;
  ToolStrictness strictness = ToolStrictness::kAuto;
  bool disable_additional_properties = false;
};

// How the served model marks its reasoning and its calls. A markup that is null is not read.
struct Dialect {
  // Whether reasoning, the answer and each call are separate messages, which may come in any order.
  bool separate_messages() const;

  const ReasoningMarkup* reasoning = nullptr;
  const CallMarkup* calls = nullptr;        // The model writes this one, and grammars enforce it.
  const CallMarkup* other_calls = nullptr;  // The one that the flag named, if it differs.
  bool auto_tool_choice = false;
  ToolStrictness strictness = ToolStrictness::kAuto;
};

// `templated` is the markup in which the chat template writes calls, or null if that is unknown. It
// wins over the flag, with a warning unless it is a variant of the flag's markup. It stands in for
// a missing flag once tools are enabled, and a markup of separate messages needs no flag at all.
// `tokenizer`, which may be null, chooses among variants. Throws ConfigError.
Dialect ChooseDialect(const DialectOptions& options, const CallMarkup* templated,
                      const Tokenizer* tokenizer = nullptr);

// All of the dialect and of its flags that can change a reply, for the fingerprint.
std::string DescribeParsers(const Dialect& dialect, const DialectOptions& flags);

}  // namespace lockstep
