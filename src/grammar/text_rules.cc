#include "grammar/text_rules.h"

#include <algorithm>
#include <utility>

#include "base/ids.h"

namespace lockstep::grammar {
namespace {

// This close to its greatest length, a string has a rule for each position. The first mask in each
// takes a pass over the vocabulary; few tokens are longer.
constexpr std::int64_t kNearEnd = 32;

constexpr std::u32string_view kEscaped = U"\"\\\b\f\n\r\t/";
constexpr std::u32string_view kEscapeLetters = U"\"\\bfnrt/";

}  // namespace

TextRules::TextRules(Style style, RuleSet& rules, Effort& effort)
    : style_(std::move(style)), rules_(rules), effort_(effort) {}

// What may follow "\u". Within a narrower set, only characters that have no other spelling get one.
Symbol TextRules::UnicodeEscape(const CharSet& characters) {
  const bool all = characters == CharSet::All() && !style_.canonical;
  const CharSet spelt =
      all ? characters
          : characters.Without(CharSet({{'\b', '\n'}, {'\f', '\r'}, {' ', CharSet::kLast}}));
  const auto [entry, added] = unicode_escapes_.try_emplace(spelt.ranges());
  if (!added) return entry->second;

  const Symbol rule = entry->second = rules_.Rule();
  if (!all) {
    for (const CharSet::Range& range : spelt.ranges()) {
      for (unsigned code = range.first; code <= range.last; ++code) {
        rules_.Add(rule, {Literal(fmt::format("{:04x}", code))});
      }
    }
    return entry->second;
  }
  const auto one_of = [&](std::u32string_view digits) { return rules_.Class(CharSet::Of(digits)); };
  const Symbol hex = one_of(U"0123456789abcdefABCDEF");
  const Symbol d = one_of(U"dD");
  rules_.Add(rule, {one_of(U"0123456789abcefABCEF"), hex, hex, hex});
  rules_.Add(rule, {d, one_of(U"01234567"), hex, hex});
  if (style_.escapes == Escapes::kPython) return entry->second;
  // Surrogates come only in pairs.
  rules_.Add(rule,
             {d, one_of(U"89abAB"), hex, hex, Literal("\\u"), d, one_of(U"cdefCDEF"), hex, hex});
  return entry->second;
}

void TextRules::AddStep(const Symbol& rule, const CharSet& characters, const Symbol& next) {
  effort_.Spend(16 + characters.ranges().size());
  static const CharSet never_plain({{0, 0x1F}, {'"', '"'}, {'\\', '\\'}});
  const CharSet plain =
      style_.escapes != Escapes::kNone ? characters.Without(never_plain) : characters;
  if (!plain.empty()) rules_.Add(rule, {rules_.Class(plain), next});
  if (plain == characters) return;

  std::u32string letters;
  for (std::size_t index = 0; index < kEscaped.size(); ++index) {
    if (kEscaped[index] == '/' && (style_.escapes == Escapes::kPython || style_.canonical))
      continue;
    if (characters.Has(kEscaped[index])) letters += kEscapeLetters[index];
  }
  if (!letters.empty()) rules_.Add(rule, {Literal("\\"), rules_.Class(CharSet::Of(letters)), next});
  rules_.Add(rule, {Literal("\\u"), UnicodeEscape(characters), next});
}

Symbol TextRules::NewState() {
  Symbol state = rules_.Rule();
  if (!style_.followers.empty()) rules_.Expect(state, rules_.Class(style_.followers));
  return state;
}

const Symbol& TextRules::Anything() {
  if (!anything_) {
    anything_ = NewState();
    rules_.Add(*anything_, {Literal(style_.closer)});
    AddStep(*anything_, CharSet::All(), *anything_);
  }
  return *anything_;
}

Symbol TextRules::Of(const Automaton& strings) {
  if (strings.empty()) return rules_.Rule();
  const std::vector<Automaton::State>& states = strings.states();
  std::vector<std::map<int, std::vector<CharSet::Range>>> steps(states.size());
  std::vector<Symbol> symbols;
  std::vector<int> unwritten;
  for (int state = 0; state < Count(states); ++state) {
    for (const Automaton::Edge& edge : states[state].edges)
      steps[state][edge.target].push_back(edge.on);
    const auto loop = steps[state].find(state);
    if (states[state].accepts && loop != steps[state].end() &&
        CharSet(loop->second) == CharSet::All()) {
      symbols.push_back(Anything());
    } else {
      symbols.push_back(NewState());
      unwritten.push_back(state);
    }
  }
  for (const int state : unwritten) {
    if (states[state].accepts) rules_.Add(symbols[state], {Literal(style_.closer)});
    for (auto& [target, ranges] : steps[state]) {
      AddStep(symbols[state], CharSet(std::move(ranges)), symbols[target]);
    }
  }
  return symbols[0];
}

// One character that at least kNearEnd more may follow. Saying so lets the library allow all
// shorter tokens in advance, and one mask serves every such position. It takes the promise as
// sufficient only for a rule that is used once, before something else, and is not inlined; the
// empty rule sees to that.
const Symbol& TextRules::DistantCharacter() {
  if (!distant_character_) {
    const Symbol nothing = rules_.Rule({Sequence{}});
    Symbol ahead = nothing;
    for (int count = 0; count < kNearEnd; ++count) {
      Symbol longer = rules_.Rule({{Literal(style_.closer.substr(0, 1))}});
      AddStep(longer, style_.alphabet, ahead);
      ahead = std::move(longer);
    }
    const Symbol character = rules_.Rule();
    AddStep(character, style_.alphabet, nothing);
    rules_.Expect(character, ahead);
    distant_character_ = rules_.Rule({{character, nothing}});
  }
  return *distant_character_;
}

Symbol TextRules::OfLength(CountRange length) {
  if (length.empty()) return rules_.Rule();
  if (const auto known = lengths_.find(length); known != lengths_.end()) return known->second;

  Symbol result;
  if ((length.bounded() ? length.max : length.min) <= kNearEnd) {
    result = Of(Automaton::OfLength(length, style_.alphabet, effort_));
  } else if (!length.bounded()) {
    result = rules_.Rule(
        {{rules_.RepeatChoice(DistantCharacter(), {length.min, length.min}), OfLength({})}});
  } else {
    const std::int64_t distant = length.max - kNearEnd;
    const Symbol last = OfLength({std::max<std::int64_t>(length.min - distant, 0), kNearEnd});
    result = rules_.Rule({{rules_.RepeatChoice(DistantCharacter(), {length.min, distant - 1}),
                           Literal(style_.closer)},
                          {rules_.RepeatChoice(DistantCharacter(), {distant, distant}), last}});
  }
  return lengths_[length] = result;
}

}  // namespace lockstep::grammar
