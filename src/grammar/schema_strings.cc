#include "grammar/schema_strings.h"

#include <algorithm>
#include <utility>

#include "base/ids.h"

namespace lockstep::grammar {
namespace {

Automaton WithLength(Automaton strings, CountRange length, const Breadth& breadth, Effort& effort) {
  // A cut leaves at least this much room above the least length.
  constexpr std::int64_t kLeastRoom = 40;
  constexpr int kMaxStatesToMinimise = 400;
  const auto within = [&](CountRange range) {
    return strings.Intersect(Automaton::OfLength(range, CharSet::All(), effort), effort);
  };
  if (length.max >= strings.Longest()) return length.min == 0 ? strings : within({length.min});

  // Counting multiplies the states.
  if (Count(strings.states()) <= kMaxStatesToMinimise) strings = strings.Minimal(effort);
  if (strings.LengthThatFits(length.max, breadth.exact_states, effort) < length.max) {
    const std::int64_t cut =
        std::max(strings.LengthThatFits(length.max, breadth.cut_states, effort),
                 std::min(length.max, length.min + kLeastRoom));
    if (Automaton shorter = within({length.min, cut}); !shorter.empty()) return shorter;
  }
  return within(length);
}

}  // namespace

bool HasPattern(const Conjunction& schemas) {
  return std::ranges::any_of(schemas, [](const Schema* schema) {
    return schema->pattern != nullptr || schema->format != nullptr;
  });
}

Automaton StringAutomaton(const Conjunction& schemas, const Breadth& breadth, Effort& effort) try {
  Automaton strings = Automaton::OfAll(effort);
  for (const Schema* schema : schemas) {
    if (schema->pattern != nullptr) strings = strings.Intersect(schema->pattern->strings, effort);
  }
  for (const Schema* schema : schemas) {
    if (schema->format == nullptr) continue;
    try {
      Automaton formatted = strings.Intersect(*schema->format, effort);
      if (!formatted.empty()) strings = std::move(formatted);
    } catch (const TooLarge&) {
      break;  // Patterns of this size say more than the format does.
    }
  }
  return WithLength(std::move(strings), CommonCount(schemas, &Schema::length), breadth, effort);
} catch (const Error& error) {
  if (schemas.empty()) throw;
  throw Error("The combination of 'pattern', 'format', 'minLength' and 'maxLength' at {}: {}",
              schemas[0]->path, error.what());
}

}  // namespace lockstep::grammar
