#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "grammar/automaton.h"
#include "grammar/rule_set.h"

namespace lockstep::grammar {

// Writes sets of strings as rules. Each rule takes in the text that closes the string: a mask is
// cheap when few tokens run past the end of a rule.
class TextRules {
 public:
  enum class Escapes {
    kNone,    // Each character stands for itself.
    kJson,    // As between JSON's quotes.
    kPython,  // Those of JSON that mean the same in Python: not \/, and no surrogate pair.
  };

  struct Style {
    Escapes escapes = Escapes::kNone;
    std::string closer;
    CharSet followers;  // Unless empty, one of them comes after the closer, if anything does.
    CharSet alphabet = CharSet::All();  // For OfLength().
    bool canonical = false;             // A character is spelt only as DumpJson spells it.
  };

  TextRules(Style style, RuleSet& rules, Effort& effort);

  Symbol Of(const Automaton& strings);
  // Masks stay cheap however large the bounds are. The style needs a closer.
  Symbol OfLength(CountRange length);

 private:
  // Adds the alternatives "one of `characters`, then `next`".
  void AddStep(const Symbol& rule, const CharSet& characters, const Symbol& next);
  Symbol UnicodeEscape(const CharSet& characters);
  Symbol NewState();
  const Symbol& Anything();
  const Symbol& DistantCharacter();

  const Style style_;
  RuleSet& rules_;
  Effort& effort_;
  std::optional<Symbol> anything_;
  std::optional<Symbol> distant_character_;
  std::map<CountRange, Symbol> lengths_;
  std::map<std::vector<CharSet::Range>, Symbol> unicode_escapes_;
};

}  // namespace lockstep::grammar
