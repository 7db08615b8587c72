#include "grammar/regex_syntax.h"

#include <algorithm>
#include <utility>

#include "grammar/cursor.h"

namespace lockstep::grammar {
namespace {

class RegexParser {
 public:
  RegexParser(std::string_view pattern, RegexReading reading)
      : cursor_(pattern), reading_(reading) {}

  RegexTree Run() {
    tree_.root = Choice(0);
    if (!cursor_.done()) cursor_.Fail("A ) has no (");
    return std::move(tree_);
  }

 private:
  using Kind = RegexNode::Kind;

  template <typename... Parts>
  static RegexNode Of(Kind kind, Parts... parts) {
    RegexNode node{kind};
    (node.parts.push_back(std::move(parts)), ...);
    return node;
  }
  static RegexNode Character(CharSet characters) {
    return {Kind::kCharacter, std::move(characters)};
  }
  static RegexNode Behind(int preceding) { return {.kind = Kind::kBehind, .preceding = preceding}; }

  RegexNode Choice(int depth) {
    RegexNode choice{Kind::kChoice};
    do {
      RegexNode sequence{Kind::kSequence};
      while (!cursor_.done() && cursor_.Peek() != '|' && cursor_.Peek() != ')') {
        RegexNode atom = Atom(depth);
        if (const std::optional<CountRange> count = Quantifier()) {
          cursor_.Take(U"?");  // A lazy repeat matches the same strings.
          atom = Repeat(std::move(atom), *count);
        }
        sequence.parts.push_back(std::move(atom));
      }
      choice.parts.push_back(std::move(sequence));
    } while (cursor_.Take(U"|"));
    return choice;
  }

  // ECMAScript and Python take "{2, 5}" for plain text, and Rust for a count.
  std::optional<CountRange> Quantifier() {
    const std::size_t start = cursor_.position();
    const std::optional<CountRange> count = cursor_.Quantifier();
    if (!reading_.certainty) return count;
    const std::size_t end = cursor_.position();
    for (cursor_.Rewind(start); cursor_.position() < end;) {
      if (cursor_.Next() == ' ') cursor_.Fail("A count must have no space");
    }
    return count;
  }

  RegexNode Repeat(RegexNode part, CountRange count) {
    if (count.bounded() && count.max - count.min > reading_.optional_copies) {
      count.max = reading_.certainty == Certainty::kSurely ? count.min + reading_.optional_copies
                                                           : CountRange::kUnbounded;
    }
    if (count.bounded()) {
      tree_.optional_copies = std::max(tree_.optional_copies, count.max - count.min);
    }
    RegexNode repeat = Of(Kind::kRepeat, std::move(part));
    repeat.count = count;
    return repeat;
  }

  RegexNode Atom(int depth) {
    if (cursor_.Quantifier()) cursor_.Fail("There is nothing to repeat");
    if (cursor_.Take(U"^") || cursor_.Take(U"\\A")) return Behind(kNothingBefore);
    if (cursor_.Take(U"\\Z") || cursor_.Take(U"\\z")) return {Kind::kEnd};
    if (cursor_.Take(U"$")) return Dollar();
    if (cursor_.Take(U"\\b")) return Boundary(/*is_boundary=*/true);
    if (cursor_.Take(U"\\B")) return Boundary(/*is_boundary=*/false);
    if (cursor_.Take(U"(")) return Group(depth);
    if (cursor_.Take(U"[")) return Set(&Cursor::Class);
    if (cursor_.Take(U"\\")) return Set(&Cursor::Escape);
    if (cursor_.Take(U".")) {
      const bool possibly = reading_.certainty == Certainty::kPossibly;
      return Character(CharSet::Of(possibly ? U"\n" : U"\n\r\u2028\u2029").Complement());
    }
    return Character(CharSet::Of(std::u32string(1, cursor_.Next())));
  }

  // In Python, $ also matches before a newline that ends the string.
  RegexNode Dollar() {
    if (reading_.certainty != Certainty::kPossibly) return {Kind::kEnd};
    RegexNode newline = Of(Kind::kRepeat, Character(CharSet::Of(U"\n")));
    newline.count = {0, 1};
    return Of(Kind::kAhead, Of(Kind::kSequence, std::move(newline), RegexNode{Kind::kEnd}));
  }

  RegexNode Set(CharSet (Cursor::*read)(Shorthands)) {
    const std::size_t start = cursor_.position();
    CharSet set = (cursor_.*read)(Shorthands::kEcmaScript);
    if (!reading_.certainty) return Character(std::move(set));
    cursor_.Rewind(start);
    const CharSet other = (cursor_.*read)(Shorthands::kUnicode);
    return Character(reading_.certainty == Certainty::kSurely ? set.Without(other.Complement())
                                                              : set.With(other));
  }

  // A character beyond ASCII is part of a word for some engines only.
  RegexNode Boundary(bool is_boundary) {
    tree_.has_boundaries = true;
    const bool may_be_word = reading_.certainty == Certainty::kPossibly;
    const bool may_be_other = reading_.certainty != Certainty::kSurely;
    const CharSet& narrow = WordCharacters();
    const CharSet wide = narrow.With(CharSet({{0x80, CharSet::kLast}}));
    RegexNode word_next = Of(Kind::kAhead, Character(may_be_word ? wide : narrow));
    RegexNode other_next = Of(Kind::kNotAhead, Character(may_be_other ? narrow : wide));
    if (is_boundary) std::swap(word_next, other_next);
    const int word = kWordBefore | (may_be_word ? kNonAsciiBefore : 0);
    const int other = kNothingBefore | kOtherAsciiBefore | (may_be_other ? kNonAsciiBefore : 0);
    RegexNode either = Of(Kind::kChoice, Of(Kind::kSequence, Behind(word), std::move(word_next)),
                          Of(Kind::kSequence, Behind(other), std::move(other_next)));
    if (is_boundary || reading_.certainty != Certainty::kSurely) return either;
    // Before version 3.14, Python finds no \B in the empty string.
    RegexNode empty = Of(Kind::kSequence, Behind(kNothingBefore), RegexNode{Kind::kEnd});
    return Of(Kind::kSequence, Of(Kind::kNotAhead, std::move(empty)), std::move(either));
  }

  RegexNode Group(int depth) {
    if (depth == kMaxNesting) cursor_.Fail(fmt::format("Groups nest over {} deep", kMaxNesting));
    if (cursor_.Take(U"?=")) return Of(Kind::kAhead, GroupBody(depth));
    if (cursor_.Take(U"?!")) {
      const std::optional<Certainty> outer = reading_.certainty;
      if (outer) reading_.certainty = Opposite(*outer);
      RegexNode excluded = GroupBody(depth);
      reading_.certainty = outer;
      return Of(Kind::kNotAhead, std::move(excluded));
    }
    if (cursor_.Take(U"?<=") || cursor_.Take(U"?<!")) cursor_.Fail("Look-behind is not supported");
    if (cursor_.Take(U"?<") || cursor_.Take(U"?P<")) {
      while (!cursor_.Take(U">")) {
        const char32_t letter = cursor_.Next();
        if (letter < 128 && !WordCharacters().Has(letter)) cursor_.Fail("A name is invalid");
      }
    } else if (!cursor_.Take(U"?:") && cursor_.Take(U"?")) {
      cursor_.Fail("Flags and special groups are not supported");
    }
    return GroupBody(depth);
  }

  RegexNode GroupBody(int depth) {
    RegexNode body = Choice(depth + 1);
    if (!cursor_.Take(U")")) cursor_.Fail("A ( is not closed");
    return body;
  }

  Cursor cursor_;
  RegexReading reading_;
  RegexTree tree_{};
};

}  // namespace

const CharSet& WordCharacters() {
  static const CharSet word = Cursor("w").Escape();
  return word;
}

RegexTree ParseRegex(std::string_view pattern, RegexReading reading) {
  return RegexParser(pattern, reading).Run();
}

}  // namespace lockstep::grammar
