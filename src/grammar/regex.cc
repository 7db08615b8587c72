#include "grammar/regex.h"

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "grammar/cursor.h"

namespace lockstep::grammar {
namespace {

constexpr std::size_t kMaxPatternBytes = 64 << 10;

enum class Kind { kCharacter, kStart, kEnd, kChoice, kSequence, kRepeat };

struct Node {
  Kind kind;
  CharSet characters;
  std::vector<Node> parts;
  CountRange count;
};

Node ParseChoice(Cursor& cursor, int depth);

Node ParseGroup(Cursor& cursor, int depth) {
  if (depth == kMaxNesting) cursor.Fail(fmt::format("Groups nest over {} deep", kMaxNesting));
  if (cursor.Take(U"?=") || cursor.Take(U"?!") || cursor.Take(U"?<=") || cursor.Take(U"?<!")) {
    cursor.Fail("Look-around is not supported");
  }
  if (cursor.Take(U"?<") || cursor.Take(U"?P<")) {
    while (!cursor.Take(U">")) {
      const char32_t letter = cursor.Next();
      if (letter < 128 && letter != '_' && std::isalnum(letter) == 0)
        cursor.Fail("A name is invalid");
    }
  } else if (!cursor.Take(U"?:") && cursor.Take(U"?")) {
    cursor.Fail("Flags and special groups are not supported");
  }
  Node group = ParseChoice(cursor, depth + 1);
  if (!cursor.Take(U")")) cursor.Fail("A ( is not closed");
  return group;
}

Node ParseAtom(Cursor& cursor, int depth) {
  if (cursor.Quantifier()) cursor.Fail("There is nothing to repeat");
  if (cursor.Take(U"^") || cursor.Take(U"\\A")) return {Kind::kStart};
  if (cursor.Take(U"$") || cursor.Take(U"\\Z") || cursor.Take(U"\\z")) return {Kind::kEnd};
  if (cursor.Take(U"(")) return ParseGroup(cursor, depth);
  if (cursor.Take(U"[")) return {Kind::kCharacter, cursor.Class()};
  if (cursor.Take(U"\\")) return {Kind::kCharacter, cursor.Escape()};
  if (cursor.Take(U".")) return {Kind::kCharacter, CharSet::Of(U"\n\r\u2028\u2029").Complement()};
  return {Kind::kCharacter, CharSet::Of(std::u32string(1, cursor.Next()))};
}

Node ParseChoice(Cursor& cursor, int depth) {
  Node choice{Kind::kChoice};
  do {
    Node sequence{Kind::kSequence};
    while (!cursor.done() && cursor.Peek() != '|' && cursor.Peek() != ')') {
      Node atom = ParseAtom(cursor, depth);
      if (const std::optional<CountRange> count = cursor.Quantifier()) {
        cursor.Take(U"?");  // A lazy repeat matches the same strings.
        Node repeat{.kind = Kind::kRepeat, .count = *count};
        repeat.parts.push_back(std::move(atom));
        atom = std::move(repeat);
      }
      sequence.parts.push_back(std::move(atom));
    }
    choice.parts.push_back(std::move(sequence));
  } while (cursor.Take(U"|"));
  return choice;
}

// Thompson's construction, and then the subset construction.
class Determiniser {
 public:
  Determiniser(const Node& root, Match match, Effort& effort) : match_(match), effort_(effort) {
    Add({Kind::kChoice});  // kMatched.
    start_ = Build(root, kMatched);
    if (match == Match::kAnywhere) {
      start_ = Add({Kind::kChoice, nullptr, {start_}});
      const int skip = Add({Kind::kCharacter, &all_, {start_}});
      states_[start_].next.push_back(skip);
    }
    seen_.resize(states_.size());
  }

  Automaton Run() {
    // Only the start can pass a ^, so it is kept apart from equal sets by being the empty key.
    const auto visit = [this](const Automaton::Key& key, const Automaton::Go& go) {
      const std::vector<int> set = key.empty() ? Closure({start_}, true, false) : key;
      Step(set, go);
      const std::vector<int> at_end = Closure(set, key.empty(), true);
      return !at_end.empty() && at_end[0] == kMatched;
    };
    return Automaton::Explore({}, visit, effort_);
  }

 private:
  static constexpr int kMatched = 0;
  struct State {
    Kind kind;  // Neither a sequence nor a repeat.
    const CharSet* characters = nullptr;
    std::vector<int> next;
  };

  int Add(State state) {
    if (Count(states_) == 10 * kMaxStates) throw Error("Its counted repeats are too large.");
    states_.push_back(std::move(state));
    return Count(states_) - 1;
  }

  // Returns the state that reads `node` and continues at `next`.
  int Build(const Node& node, int next) {
    effort_.Spend(4);
    switch (node.kind) {
      case Kind::kSequence:
        for (int part = Count(node.parts) - 1; part >= 0; --part)
          next = Build(node.parts[part], next);
        return next;
      case Kind::kChoice: {
        State fork{Kind::kChoice};
        for (const Node& part : node.parts) fork.next.push_back(Build(part, next));
        return Add(std::move(fork));
      }
      case Kind::kRepeat:
        return BuildRepeat(node.parts[0], node.count, next);
      default:
        return Add({node.kind, &node.characters, {next}});
    }
  }

  int BuildRepeat(const Node& body, CountRange count, int exit) {
    int next = exit;
    if (count.bounded()) {
      for (std::int64_t copy = count.min; copy < count.max; ++copy) {
        next = Add({Kind::kChoice, nullptr, {Build(body, next), exit}});
      }
    } else {
      next = Add({Kind::kChoice, nullptr, {exit}});
      const int again = Build(body, next);
      states_[next].next.push_back(again);
    }
    for (std::int64_t copy = 0; copy < count.min; ++copy) next = Build(body, next);
    return next;
  }

  // The states that wait for a character or for the end, ascending.
  std::vector<int> Closure(std::vector<int> pending, bool at_start, bool at_end) {
    ++visit_;
    std::vector<int> set;
    while (!pending.empty()) {
      const int number = pending.back();
      pending.pop_back();
      effort_.Spend(1);
      if (std::exchange(seen_[number], visit_) == visit_) continue;
      if (number == kMatched && match_ == Match::kAnywhere) return {kMatched};
      const State& state = states_[number];
      if (number == kMatched || state.kind == Kind::kCharacter ||
          (state.kind == Kind::kEnd && !at_end)) {
        set.push_back(number);
      } else if (state.kind != Kind::kStart || at_start) {
        pending.insert(pending.end(), state.next.begin(), state.next.end());
      }
    }
    std::ranges::sort(set);
    return set;
  }

  void Step(const std::vector<int>& set, const Automaton::Go& go) {
    if (match_ == Match::kAnywhere && set[0] == kMatched) {
      for (const CharSet::Range& range : all_.ranges()) go(range, set);
      return;
    }
    std::vector<const State*> readers;
    std::vector<char32_t> cuts;
    for (const int number : set) {
      if (states_[number].kind != Kind::kCharacter) continue;
      readers.push_back(&states_[number]);
      effort_.Spend(2 * readers.back()->characters->ranges().size());
      for (const CharSet::Range& range : readers.back()->characters->ranges()) {
        cuts.insert(cuts.end(), {range.first, range.last + 1});
      }
    }
    std::ranges::sort(cuts);
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    for (std::size_t cut = 0; cut + 1 < cuts.size(); ++cut) {
      effort_.Spend(readers.size());
      std::vector<int> moved;
      for (const State* reader : readers) {
        if (reader->characters->Has(cuts[cut])) moved.push_back(reader->next[0]);
      }
      std::vector<int> target = Closure(std::move(moved), false, false);
      if (!target.empty()) go({cuts[cut], cuts[cut + 1] - 1}, std::move(target));
    }
  }

  const Match match_;
  const CharSet all_ = CharSet::All();
  Effort& effort_;
  std::vector<State> states_;
  int start_ = 0;
  std::vector<int> seen_;  // The last visit to each state.
  int visit_ = 0;
};

}  // namespace

Automaton RegexAutomaton(std::string_view pattern, Match match, Effort& effort) {
  try {
    if (pattern.size() > kMaxPatternBytes) throw Error("It is over {} bytes.", kMaxPatternBytes);
    effort.Spend(4 * pattern.size());
    Cursor cursor(pattern);
    const Node root = ParseChoice(cursor, 0);
    if (!cursor.done()) cursor.Fail("A ) has no (");
    return Determiniser(root, match, effort).Run();
  } catch (const Error& error) {
    throw Error("In the pattern '{}': {}", Excerpt(pattern), error.what());
  }
}

}  // namespace lockstep::grammar
