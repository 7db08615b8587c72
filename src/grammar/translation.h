#pragma once

#include <string>
#include <vector>

#include "base/ids.h"
#include "grammar/constraint.h"
#include "text/vocabulary.h"

namespace lockstep::grammar {

struct Translation {
  std::string ebnf;                // In XGrammar's dialect, and within limits.h.
  std::vector<TokenId> markers;    // The special tokens that the constraint spells.
  bool has_unique_arrays = false;  // The grammar must be followed by DistinctItems.
};

// XGrammar's own converters skip keywords, match patterns against escaped text and recurse without
// bound, in ways that rewriting their input cannot mend. So every kind of constraint is lowered to
// plain rules here, and the library does the parsing and the masks.
//
// Takes bounded time and stack. Throws an Error that names what cannot be enforced.
Translation Translate(const Constraint& constraint, const Vocabulary& vocabulary);

}  // namespace lockstep::grammar
