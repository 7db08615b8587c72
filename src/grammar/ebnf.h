#pragma once

#include <string_view>

#include "grammar/rule_set.h"

namespace lockstep::grammar {

// Adds a client's GBNF grammar to `rules`, and returns its rule `root`. XGrammar's extensions, such
// as macros and look-ahead hints, are not taken: they could unbound the work or loosen the masks.
// Throws an Error that says where the text is at fault.
Symbol AddEbnf(std::string_view text, RuleSet& rules);

}  // namespace lockstep::grammar
