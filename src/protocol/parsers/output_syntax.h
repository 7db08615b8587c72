#pragma once

#include <memory>
#include <string>
#include <vector>

#include "protocol/parsers/parameter_types.h"

namespace lockstep {

class CallMarkup;
class ReasoningMarkup;

// What to look for in one request's output. A markup that is null is not looked for.
struct OutputSyntax {
  const ReasoningMarkup* reasoning = nullptr;
  bool starts_in_answer = false;     // The prompt, or a grammar, has left no room for reasoning.
  bool starts_in_reasoning = false;  // The prompt has opened it.
  // A grammar waits for the token that ends reasoning, so the same letters in other tokens do not
  // end it.
  bool reasoning_ends_by_token = false;
  // What a grammar binds is read as it stands, since a repair could make it invalid.
  bool answer_is_bound = false;
  bool calls_are_bound = false;
  bool include_reasoning = true;
  bool reasoning_stands_in = false;  // A reply that has only reasoning repeats that as its content.

  const CallMarkup* calls = nullptr;
  const CallMarkup* other_calls = nullptr;      // A second markup that is read as well.
  bool parallel_calls = true;                   // Otherwise calls after the first are dropped.
  std::string function;                         // The function called, if the markup names none.
  std::shared_ptr<const ParameterTypes> types;  // For markups that write strings without quotes.
  // Unless empty, the text after the reasoning is calls if it begins with one of these. Otherwise
  // it is an answer in JSON, in which no markup is looked for.
  std::vector<std::string> call_openings;
};

}  // namespace lockstep
