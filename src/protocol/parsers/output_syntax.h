#pragma once

#include <memory>
#include <string>

#include "protocol/parsers/parameter_types.h"

namespace lockstep {

enum class ReasoningFormat {
  kNone,
  kQwen3,       // <think>TEXT</think>, which a <tool_call> ends too.
  kDeepSeekR1,  // <think>TEXT</think>.
  kHarmony,     // The channel `analysis`.
};

enum class CallFormat {
  kNone,
  kHermes,   // <tool_call>{"name": NAME, "arguments": {...}}</tool_call>
  kQwenXml,  // <tool_call><function=NAME><parameter=KEY>VALUE</parameter></function></tool_call>
  kLlama,    // {"name": NAME, "parameters": {...}}; ...
  kHarmony,  // <|channel|>commentary to=functions.NAME<|message|>{...}
  // For a model whose own markup is not known. Only a grammar makes a model write these.
  kJsonList,   // [{"name": NAME, "parameters": {...}}, ...]
  kArguments,  // The arguments of one function, and nothing else.
};

// What to look for in one request's output.
struct OutputSyntax {
  ReasoningFormat reasoning = ReasoningFormat::kNone;
  bool starts_in_answer = false;  // The prompt, or a grammar, has left no room for reasoning.
  // A grammar waits for the token that ends reasoning, so the same letters in other tokens do not.
  bool reasoning_ends_by_token = false;
  bool include_reasoning = true;

  CallFormat calls = CallFormat::kNone;
  CallFormat other_calls = CallFormat::kNone;   // Read as well.
  bool parallel_calls = true;                   // Otherwise calls after the first are dropped.
  std::string function;                         // For kArguments.
  std::shared_ptr<const ParameterTypes> types;  // For kQwenXml.

  bool Reads(CallFormat format) const { return calls == format || other_calls == format; }
  bool ReadsTaggedCalls() const {
    return Reads(CallFormat::kHermes) || Reads(CallFormat::kQwenXml);
  }
  bool CallEndsReasoning() const {
    return reasoning == ReasoningFormat::kQwen3 && ReadsTaggedCalls();
  }
};

}  // namespace lockstep
