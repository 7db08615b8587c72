#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "grammar/conjunction.h"
#include "grammar/text_rules.h"

namespace lockstep::grammar {

// Writes the strings of a notation that has no escapes, and so cannot hold its own tags.
class RawStrings {
 public:
  // `closer` ends a string, which holds none of `tags`. Each of those begins with "<". Borrows
  // `rules` and `effort`.
  RawStrings(std::string closer, std::span<const std::string> tags, RuleSet& rules, Effort& effort);

  // The strings that a case admits, each followed by the closer.
  Symbol Of(const Conjunction& schemas, const Breadth& breadth);

  bool CanHold(std::string_view text) const { return !markup_.Matches(text); }

 private:
  Effort& effort_;
  TextRules text_;
  Automaton markup_;  // The texts that hold a tag.
  std::optional<Symbol> any_;
};

}  // namespace lockstep::grammar
