#pragma once

#include "protocol/parsers/output_syntax.h"

namespace lockstep {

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
  CallFormat tool_call_parser = CallFormat::kNone;
  ReasoningFormat reasoning_parser = ReasoningFormat::kNone;
  bool enable_in_reasoning = false;  // A constraint binds from the first token.
  bool disable_any_whitespace = false;
  ToolStrictness strictness = ToolStrictness::kAuto;
};

// How the served model marks its reasoning and its calls.
struct Dialect {
  ReasoningFormat reasoning = ReasoningFormat::kNone;
  CallFormat calls = CallFormat::kNone;        // What it writes, and what a grammar makes it write.
  CallFormat other_calls = CallFormat::kNone;  // What the flag named, if that is something else.
  bool auto_tool_choice = false;
  ToolStrictness strictness = ToolStrictness::kAuto;
};

// `templated` is the format in which the chat template writes calls, or kNone if that is unknown.
// It wins over the flag, with a warning. Harmony needs no flag at all.
Dialect ChooseDialect(const DialectOptions& options, CallFormat templated);

}  // namespace lockstep
