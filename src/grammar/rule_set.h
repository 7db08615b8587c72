#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "grammar/automaton.h"
#include "grammar/char_set.h"

namespace lockstep::grammar {

// A rule of a RuleSet, or a terminal.
struct Symbol {
  static constexpr int kTerminal = -1;

  int rule = kTerminal;
  std::string ebnf;           // The text of a terminal.
  std::int64_t shortest = 0;  // The fewest characters that a terminal matches.
};
using Sequence = std::vector<Symbol>;

// Throws Error unless `text` is UTF-8.
Symbol Literal(std::string_view text);

// A context-free grammar under construction. Every constraint reaches the library through one, so
// this is where its size is bounded: any method throws Error beyond the limits.
class RuleSet {
 public:
  explicit RuleSet(GrammarSize limit = {}) : limit_(limit) {}

  // A rule that matches any of its alternatives. With none it matches nothing, and Print() drops
  // whatever needs it, so that an output cannot walk into a dead end.
  Symbol Rule(std::vector<Sequence> alternatives = {});
  void Add(const Symbol& rule, Sequence alternative);

  // Many texts become a tree of rules: the library takes quadratic time over the alternatives of
  // one.
  Symbol OneOf(std::vector<std::string> texts);
  Symbol Class(const CharSet& characters, CountRange count = {1, 1});
  // Takes a number of rules that is logarithmic in the count.
  Symbol Repeat(const Symbol& part, CountRange count);
  // Repeats a rule that always leaves a choice. That is never forced text, so kMaxShortestText
  // does not limit its count.
  Symbol RepeatChoice(const Symbol& rule, CountRange count);

  // Any text without `excludes`, in which a trigger must be followed by its rule; with `loop`, text
  // then resumes.
  Symbol FreeText(const std::vector<std::pair<std::string, Symbol>>& triggers,
                  const std::vector<std::string>& excludes, bool loop);

  // Promises that what follows `rule` always begins with `next`. The library then settles most
  // tokens that run past the rule's end once, rather than for every mask.
  void Expect(const Symbol& rule, Symbol next);

  // Makes Print() fail if `rule` matches nothing, even where the grammar has other ways. Returns
  // it.
  Symbol Needed(Symbol rule);

  // The grammar in XGrammar's EBNF. Throws Error if no text matches `root`.
  std::string Print(const Symbol& root);

 private:
  struct Definition {
    std::vector<Sequence> alternatives;
    std::string macro;  // If set, the body; the one alternative then lists the rules that it names.
    Sequence expected;
    // Towards kMaxShortestText, an alternative counts as the sum of its symbols, or else as this
    // many times the longest.
    std::optional<std::int64_t> copies;
  };

  // `texts` are sorted and distinct, and agree in their first `from` bytes, which are left out.
  Symbol Suffixes(std::span<const std::string> texts, std::size_t from);
  Symbol Counted(int rule, CountRange count);
  void Grow(std::int64_t bytes);
  void CountRules(std::int64_t rules);
  std::vector<std::int64_t> ShortestTexts() const;
  void CheckLibraryWork(const std::vector<int>& rules) const;

  GrammarSize limit_;
  std::vector<Definition> definitions_;
  std::map<std::pair<int, CountRange>, Symbol> repeats_;
  std::map<std::string, Symbol> free_texts_;
  Sequence needed_;
  std::int64_t bytes_ = 0;
  std::int64_t rules_ = 0;  // Includes the rules that the library makes of repeated classes.
  int watched_strings_ = 0;
};

}  // namespace lockstep::grammar
