#include "grammar/ebnf.h"

#include <cctype>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "grammar/cursor.h"

namespace lockstep::grammar {
namespace {

class EbnfReader {
 public:
  EbnfReader(std::string_view text, RuleSet& rules) : cursor_(text), rules_(rules) {}

  Symbol Read() {
    for (SkipSpace(); !cursor_.done();) {
      const std::string name = Name();
      SkipSpace();
      if (name.empty() || !cursor_.Take(U"::=")) {
        cursor_.Fail("The grammar must be in GBNF: a rule's name and ::= are expected");
      }
      Named& named = Find(name);
      if (std::exchange(named.defined, true)) {
        cursor_.Fail(fmt::format("The rule '{}' is defined twice", Excerpt(name)));
      }
      Alternatives(named.rule, 0);
    }
    Find("root");
    for (const auto& [name, named] : names_) {
      if (!named.defined) throw Error("The rule '{}' is not defined.", Excerpt(name));
    }
    return Find("root").rule;
  }

 private:
  struct Named {
    Symbol rule;
    bool defined = false;
  };

  Named& Find(const std::string& name) {
    const auto [entry, added] = names_.try_emplace(name);
    if (added) entry->second.rule = rules_.Rule();
    return entry->second;
  }

  void SkipSpace() {
    for (bool comment = false; !cursor_.done(); cursor_.Next()) {
      const char32_t next = cursor_.Peek();
      comment = next == '#' || (comment && next != '\n');
      if (!comment && next != ' ' && next != '\t' && next != '\r' && next != '\n') return;
    }
  }

  std::string Name() {
    std::string name;
    for (char32_t next = cursor_.Peek();
         next < 128 && (std::isalnum(next) != 0 || next == '_' || next == '-');
         next = cursor_.Peek()) {
      name += static_cast<char>(cursor_.Next());
    }
    return name;
  }

  // A sequence ends at a |, at a ), or where the next rule begins.
  bool AtSequenceEnd() {
    SkipSpace();
    if (cursor_.done() || cursor_.Peek() == '|' || cursor_.Peek() == ')') return true;
    const std::size_t start = cursor_.position();
    Name();
    SkipSpace();
    const bool next_rule = cursor_.Take(U"::=");
    cursor_.Rewind(start);
    return next_rule;
  }

  void Alternatives(const Symbol& rule, int depth) {
    if (depth > kMaxNesting) cursor_.Fail(fmt::format("Groups nest over {} deep", kMaxNesting));
    do {
      Sequence sequence;
      while (!AtSequenceEnd()) sequence.push_back(Element(depth));
      rules_.Add(rule, std::move(sequence));
    } while (cursor_.Take(U"|"));
  }

  Symbol Element(int depth) {
    if (cursor_.Take(U".")) return rules_.Class(CharSet::All(), Count());
    if (cursor_.Take(U"[")) {
      const CharSet characters = cursor_.Class();
      return rules_.Class(characters, Count());
    }
    Symbol element = Atom(depth);
    const CountRange count = Count();
    return count == CountRange{1, 1} ? element : rules_.Repeat(element, count);
  }

  Symbol Atom(int depth) {
    if (cursor_.Take(U"\"")) return Quoted();
    if (cursor_.Take(U"(")) {
      Symbol group = rules_.Rule();
      Alternatives(group, depth + 1);
      if (!cursor_.Take(U")")) cursor_.Fail("A ( is not closed");
      return group;
    }
    const std::string name = Name();
    if (name.empty()) cursor_.Fail("A string, class, group or rule is expected");
    return Find(name).rule;
  }

  Symbol Quoted() {
    std::string text;
    while (!cursor_.Take(U"\"")) {
      if (cursor_.done() || cursor_.Peek() == '\n') cursor_.Fail("A string is not closed");
      AppendUtf8(cursor_.Take(U"\\") ? cursor_.EscapedCharacter() : cursor_.Next(), text);
    }
    return Literal(text);
  }

  static void AppendUtf8(char32_t character, std::string& text) {
    const int more = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    text += static_cast<char>((more == 0 ? 0 : 0xFF80 >> more) | character >> 6 * more);
    for (int byte = more - 1; byte >= 0; --byte) {
      text += static_cast<char>(0x80 | (character >> 6 * byte & 0x3F));
    }
  }

  CountRange Count() {
    SkipSpace();
    return cursor_.Quantifier().value_or(CountRange{1, 1});
  }

  Cursor cursor_;
  RuleSet& rules_;
  std::map<std::string, Named> names_;
};

}  // namespace

Symbol AddEbnf(std::string_view text, RuleSet& rules) { return EbnfReader(text, rules).Read(); }

}  // namespace lockstep::grammar
