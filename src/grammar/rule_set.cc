#include "grammar/rule_set.h"

#include <algorithm>
#include <cctype>
#include <functional>
#include <queue>

#include "base/ids.h"
#include "text/utf8.h"

namespace lockstep::grammar {
namespace {

constexpr std::int64_t kNever = -1;
constexpr std::int64_t kReferenceBytes = 4;

std::string Escaped(char32_t character) {
  const auto code = static_cast<std::uint32_t>(character);
  if (code < 128 && std::isalnum(character) != 0) return {static_cast<char>(code)};
  return code > 0xFFFF ? fmt::format("\\U{:08x}", code) : fmt::format("\\u{:04x}", code);
}

std::string Name(const Symbol& symbol) {
  return symbol.rule == Symbol::kTerminal ? symbol.ebnf : fmt::format("r{}", symbol.rule);
}

std::int64_t Bytes(const Sequence& sequence) {
  std::int64_t bytes = kReferenceBytes;
  for (const Symbol& symbol : sequence) bytes += kReferenceBytes + std::ssize(symbol.ebnf);
  return bytes;
}

bool IsRule(const Symbol& symbol) { return symbol.rule != Symbol::kTerminal; }

// The alternatives of a rule, measured roughly in the states that the library makes of them.
struct Extent {
  double count = 0;
  double size = 0;
  double longest = 0;
  double second_longest = 0;

  // Adds `alternative` once after each of `starts`, if there are any.
  void Add(const Sequence& alternative, const Extent& starts) {
    const double copies = std::max(starts.count, 1.0);
    double length = 0;
    for (const Symbol& symbol : alternative)
      length += symbol.ebnf.starts_with('"') ? Count(symbol.ebnf) - 2 : 1;
    count += copies;
    size += starts.size + copies * std::max(length, static_cast<double>(Bytes(alternative)) / 8);
    second_longest = std::max(second_longest, std::min(longest, starts.longest + length));
    if (copies > 1) second_longest = std::max(second_longest, starts.second_longest + length);
    longest = std::max(longest, starts.longest + length);
  }
};

std::string Body(const std::vector<Sequence>& alternatives) {
  std::string body;
  for (const Sequence& alternative : alternatives) {
    if (!body.empty()) body += " |";
    if (alternative.empty()) body += " \"\"";
    for (const Symbol& symbol : alternative) body += " " + Name(symbol);
  }
  return body;
}

}  // namespace

Symbol Literal(std::string_view text) {
  Symbol literal{.ebnf = "\"", .shortest = std::ssize(Characters(text))};
  for (const char byte : text) {
    if (byte == '"' || byte == '\\') literal.ebnf += '\\';
    literal.ebnf += static_cast<unsigned char>(byte) < ' ' ? Escaped(byte) : std::string(1, byte);
  }
  literal.ebnf += '"';
  return literal;
}

void RuleSet::Grow(std::int64_t bytes) {
  bytes_ += bytes;
  if (bytes_ > limit_.bytes) {
    throw TooLarge("It is too large: its grammar is over {} bytes.", limit_.bytes);
  }
}

void RuleSet::CountRules(std::int64_t rules) {
  rules_ += rules;
  if (rules_ > limit_.rules)
    throw TooLarge("It is too large: its grammar has over {} rules.", limit_.rules);
}

Symbol RuleSet::Rule(std::vector<Sequence> alternatives) {
  CountRules(1);
  Symbol rule{.rule = Count(definitions_)};
  definitions_.emplace_back();
  for (Sequence& alternative : alternatives) Add(rule, std::move(alternative));
  return rule;
}

void RuleSet::Add(const Symbol& rule, Sequence alternative) {
  Grow(Bytes(alternative));
  definitions_[rule.rule].alternatives.push_back(std::move(alternative));
}

void RuleSet::Expect(const Symbol& rule, Symbol next) {
  definitions_[rule.rule].expected = {std::move(next)};
  Grow(Bytes(definitions_[rule.rule].expected));
}

Symbol RuleSet::Needed(Symbol rule) { return needed_.emplace_back(std::move(rule)); }

Symbol RuleSet::OneOf(std::vector<std::string> texts) {
  std::ranges::sort(texts);
  texts.erase(std::unique(texts.begin(), texts.end()), texts.end());
  return Suffixes(texts, 0);
}

Symbol RuleSet::Suffixes(std::span<const std::string> texts, std::size_t from) {
  constexpr std::size_t kFewBytes = 256;
  const auto rest = [from](const std::string& text) { return std::string_view(text).substr(from); };
  std::size_t bytes = 0;
  for (const std::string& text : texts) bytes += rest(text).size();

  Symbol rule = Rule();
  const bool flat = texts.size() == 1 || bytes <= kFewBytes;
  for (auto first = texts.begin(); first != texts.end();) {
    const std::string_view text = rest(*first);
    if (flat || text.empty()) {
      Add(rule, {Literal(rest(*first++))});
      continue;
    }
    const std::string_view initial = text.substr(0, ScanUtf8(text).size);
    const auto last = std::find_if(first, texts.end(), [&](const std::string& other) {
      return !rest(other).starts_with(initial);
    });
    std::size_t shared =
        std::ranges::mismatch(text.substr(0, kFewBytes), rest(last[-1])).in1 - text.begin();
    while (shared > initial.size() && shared < text.size() && IsContinuationByte(text[shared]))
      --shared;
    Sequence alternative = {Literal(text.substr(0, shared))};
    if (shared < rest(last[-1]).size())
      alternative.push_back(Suffixes({first, last}, from + shared));
    Add(rule, std::move(alternative));
    first = last;
  }
  return rule;
}

Symbol RuleSet::Class(const CharSet& characters, CountRange count) {
  if (characters.empty()) return count.min == 0 ? Literal("") : Rule();
  // The library has a fast path for a counted negated class. It takes surrogates for characters.
  const bool negated = characters.Has(CharSet::kLast) && characters != CharSet::All();
  const CharSet listed = negated ? characters.Complement() : characters;
  Symbol symbol{.ebnf = negated ? R"([^\ud800-\udfff)" : "[", .shortest = count.min};
  for (const CharSet::Range& range : listed.ranges()) {
    symbol.ebnf += Escaped(range.first);
    if (range.last != range.first) symbol.ebnf += "-" + Escaped(range.last);
  }
  symbol.ebnf += ']';
  if (count == CountRange{1, 1}) return symbol;

  // The library unrolls up to this many copies.
  const std::int64_t copies = std::min<std::int64_t>(count.bounded() ? count.max : count.min, 256);
  CountRules(copies);
  Grow(copies * std::ssize(symbol.ebnf));
  if (count.bounded()) {
    symbol.ebnf += fmt::format("{{{},{}}}", count.min, count.max);
  } else if (count.min > 1) {
    symbol.ebnf = fmt::format("{0}{{{1}}} {0}*", symbol.ebnf, count.min);
  } else {
    // The library gives a count a rule of its own, which most tokens would run past.
    symbol.ebnf = fmt::format("{} {}*", count.min == 1 ? symbol.ebnf : "", symbol.ebnf);
  }
  return symbol;
}

Symbol RuleSet::Repeat(const Symbol& part, CountRange count) {
  Symbol repeat = Rule({{RepeatChoice(IsRule(part) ? part : Rule({{part}}), count)}});
  definitions_.back().copies = count.min;
  return repeat;
}

Symbol RuleSet::RepeatChoice(const Symbol& rule, CountRange count) {
  return count.empty() ? Rule() : Counted(rule.rule, count);
}

// Each count has one derivation, which keeps the parser's sets small.
Symbol RuleSet::Counted(int rule, CountRange count) {
  if (count == CountRange{1, 1}) return {.rule = rule};
  if (const auto known = repeats_.find({rule, count}); known != repeats_.end())
    return known->second;

  const auto exactly = [&](std::int64_t times) { return Counted(rule, {times, times}); };
  Symbol result = Rule();
  definitions_.back().copies = 1;
  if (count.max == 0) {
    Add(result, {});
  } else if (count.min == count.max) {
    Add(result, {exactly(count.min / 2), exactly(count.min - count.min / 2)});
  } else if (count.min > 0) {
    const std::int64_t rest = count.bounded() ? count.max - count.min : count.max;
    Add(result, {exactly(count.min), Counted(rule, {0, rest})});
  } else if (!count.bounded()) {
    Add(result, {});
    Add(result, {exactly(1), result});
  } else {
    const std::int64_t half = count.max - count.max / 2;
    Add(result, {Counted(rule, {0, half - 1})});
    Add(result, {exactly(half), Counted(rule, {0, count.max - half})});
  }
  repeats_[{rule, count}] = result;
  return result;
}

Symbol RuleSet::FreeText(const std::vector<std::pair<std::string, Symbol>>& triggers,
                         const std::vector<std::string>& excludes, bool loop) {
  if (triggers.empty() && excludes.empty()) return Class(CharSet::All(), {});
  // Each byte of these strings is a state, with edges for the others.
  constexpr std::int64_t kWeight = 256;
  std::int64_t bytes = 0;
  std::string macro = " TagDispatch(";
  Sequence named;
  for (const auto& [trigger, rule] : triggers) {
    macro += fmt::format("({}, {}), ", Literal(trigger).ebnf, Name(rule));
    named.push_back(rule);
    bytes += std::ssize(trigger);
  }
  macro += fmt::format("loop_after_dispatch={}, excludes=(", loop);
  for (const std::string& exclude : excludes) {
    macro += Literal(exclude).ebnf + ",";
    bytes += std::ssize(exclude);
  }
  macro += "))";

  const auto [entry, added] = free_texts_.try_emplace(macro);
  if (added) {
    watched_strings_ += Count(triggers) + Count(excludes);
    if (watched_strings_ > kMaxWatchedStrings) {
      throw Error("It has over {} triggers and excluded strings.", kMaxWatchedStrings);
    }
    Grow(bytes * kWeight);
    entry->second = Rule({named});
    definitions_.back().macro = macro;
    definitions_.back().copies = 0;
  }
  return entry->second;
}

// Knuth's generalisation of Dijkstra's algorithm: an alternative is ready once its rules are.
std::vector<std::int64_t> RuleSet::ShortestTexts() const {
  struct Waiting {
    int rule;
    int missing = 0;
    std::int64_t length = 0;
  };
  std::vector<Waiting> waiting;
  std::vector<std::vector<int>> users(definitions_.size());
  using Offer = std::pair<std::int64_t, int>;
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
  for (int rule = 0; rule < Count(definitions_); ++rule) {
    for (const Sequence& alternative : definitions_[rule].alternatives) {
      Waiting entry{rule};
      for (const Symbol& symbol : alternative) {
        entry.length += symbol.shortest;
        if (!IsRule(symbol)) continue;
        ++entry.missing;
        users[symbol.rule].push_back(Count(waiting));
      }
      if (entry.missing == 0) offers.emplace(entry.length, rule);
      waiting.push_back(entry);
    }
  }

  std::vector<std::int64_t> shortest(definitions_.size(), kNever);
  while (!offers.empty()) {
    const auto [length, rule] = offers.top();
    offers.pop();
    if (shortest[rule] != kNever) continue;
    // The library spells out forced text in one go, however long it is.
    if (length > kMaxShortestText) {
      throw Error("A part of it requires over {} characters.", kMaxShortestText);
    }
    shortest[rule] = length;
    for (const int user : users[rule]) {
      Waiting& entry = waiting[user];
      // Lengths come in ascending order, so the last is the longest.
      const std::optional<std::int64_t> copies = definitions_[entry.rule].copies;
      entry.length = copies ? *copies * length : entry.length + length;
      if (--entry.missing == 0) offers.emplace(entry.length, entry.rule);
    }
  }
  return shortest;
}

// The library copies a rule of terminals into each alternative that starts with it. It then merges
// the common starts and ends of a rule's alternatives, one character in each pass over the rule,
// comparing the alternatives in pairs.
void RuleSet::CheckLibraryWork(const std::vector<int>& rules) const {
  std::vector<Extent> inlined(definitions_.size());
  for (const int rule : rules) {
    const std::vector<Sequence>& alternatives = definitions_[rule].alternatives;
    const auto refers = [](const Sequence& sequence) {
      return std::ranges::any_of(sequence, IsRule);
    };
    if (std::ranges::any_of(alternatives, refers)) continue;
    for (const Sequence& alternative : alternatives) inlined[rule].Add(alternative, {});
  }

  constexpr double kComparisonsPerStep = 50;
  double steps = 0;
  for (const int rule : rules) {
    Extent extent;
    for (const Sequence& alternative : definitions_[rule].alternatives) {
      const auto first = std::ranges::find_if(
          alternative, [](const Symbol& symbol) { return symbol.ebnf != "\"\""; });
      extent.Add(alternative,
                 first != alternative.end() && IsRule(*first) ? inlined[first->rule] : Extent{});
    }
    steps += (1 + extent.second_longest) *
             (extent.size + extent.count * extent.count / kComparisonsPerStep);
  }
  if (steps > kMaxLibrarySteps)
    throw TooLarge("It is too large: its rules have too many long alternatives.");
}

std::string RuleSet::Print(const Symbol& root) {
  const int top = Rule({{root}}).rule;
  const std::vector<std::int64_t> shortest = ShortestTexts();
  const auto impossible = [&](const Symbol& symbol) {
    return IsRule(symbol) && shortest[symbol.rule] == kNever;
  };

  if (shortest[top] == kNever || std::ranges::any_of(needed_, impossible)) {
    throw Error("No output can satisfy it.");
  }

  std::vector<int> used = {top};
  std::vector<bool> seen(definitions_.size());
  const auto use = [&](const Sequence& sequence) {
    for (const Symbol& symbol : sequence) {
      if (!IsRule(symbol) || seen[symbol.rule]) continue;
      seen[symbol.rule] = true;
      used.push_back(symbol.rule);
    }
  };
  std::string ebnf;
  for (int next = 0; next < Count(used); ++next) {
    Definition& definition = definitions_[used[next]];
    std::erase_if(definition.alternatives, [&](const Sequence& alternative) {
      return std::ranges::any_of(alternative, impossible);
    });
    std::ranges::for_each(definition.alternatives, use);
    use(definition.expected);

    ebnf += next == 0 ? "root ::=" : fmt::format("r{} ::=", used[next]);
    ebnf += definition.macro.empty() ? Body(definition.alternatives) : definition.macro;
    if (!definition.expected.empty()) ebnf += fmt::format(" (={})", Body({definition.expected}));
    ebnf += '\n';
  }
  CheckLibraryWork(used);
  return ebnf;
}

}  // namespace lockstep::grammar
