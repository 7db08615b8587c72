// The calls that vLLM's template asks of Phi-4-mini:
//
//   functools[{"name": NAME, "arguments": {...}}, ...]

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/listed_calls.h"

namespace lockstep {

const CallMarkup& Phi4MiniCalls() {
  static const ListedCalls markup({.id = 23, .names = {"phi4_mini_json"}, .hints = {"functools["}},
                                  {.open = "functools["},
                                  {.open = "functools[", .separator = ", ", .close = "]"});
  return markup;
}

}  // namespace lockstep
