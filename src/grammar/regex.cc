#include "grammar/regex.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "base/ids.h"
#include "grammar/regex_syntax.h"

namespace lockstep::grammar {
namespace {

constexpr std::size_t kMaxPatternBytes = 64 << 10;

// Thompson's construction, and then the subset construction.
//
// A look-ahead becomes an automaton of its own, for all the rest of the string. A path that passes
// one carries that automaton's state along as a guard, dies with it, and matches only if it
// accepts.
class Determiniser {
 public:
  enum class Match { kWhole, kAtStart, kAnywhere };

  Determiniser(const RegexNode& root, Match match, bool has_boundaries, Effort& effort)
      : open_ended_(match != Match::kWhole), has_boundaries_(has_boundaries), effort_(effort) {
    Add({Kind::kCharacter, open_ended_ ? &any_ : &none_, {kMatched}});
    start_ = Build(root, kMatched);
    if (match == Match::kAnywhere) {
      start_ = Add({Kind::kChoice, nullptr, {start_}});
      const int skip = Add({Kind::kCharacter, &any_, {start_}});
      states_[start_].next.push_back(skip);
    }
    seen_.resize(states_.size());
  }

  // `preceding` is what stands before the strings. A key is a set of paths.
  Automaton Run(int preceding) {
    const auto visit = [this](const Automaton::Key& paths, const Automaton::Go& go) {
      Step(paths, go);
      return std::ranges::any_of(paths, [this](int path) {
        return StateOf(path) == kMatched &&
               std::ranges::all_of(GuardsOf(path),
                                   [this](Guard guard) { return StateOf(guard).accepts; });
      });
    };
    return Automaton::Explore(Closure({start_}, preceding), visit, effort_);
  }

 private:
  using Kind = RegexNode::Kind;
  static constexpr int kMatched = 0;

  struct State {
    Kind kind;  // Neither a sequence nor a repeat.
    const RegexNode* node = nullptr;
    std::vector<int> next;
  };
  struct Guard {
    int automaton;  // An index into automata_.
    int state;
    auto operator<=>(const Guard&) const = default;
  };
  using Guards = std::set<Guard>;
  using GuardedPath = std::pair<int, Guards>;

  int Add(State state) {
    if (Count(states_) == 10 * kMaxStates) throw TooLarge("Its counted repeats are too large.");
    states_.push_back(std::move(state));
    return Count(states_) - 1;
  }

  // Returns the state that reads `node` and continues at `next`.
  int Build(const RegexNode& node, int next) {
    effort_.Spend(4);
    switch (node.kind) {
      case Kind::kSequence:
        for (int part = Count(node.parts) - 1; part >= 0; --part)
          next = Build(node.parts[part], next);
        return next;
      case Kind::kChoice: {
        State fork{Kind::kChoice};
        for (const RegexNode& part : node.parts) fork.next.push_back(Build(part, next));
        return Add(std::move(fork));
      }
      case Kind::kRepeat:
        return BuildRepeat(node.parts[0], node.count, next);
      default:
        return Add({node.kind, &node, {next}});
    }
  }

  int BuildRepeat(const RegexNode& body, CountRange count, int exit) {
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

  // A path without guards has the number of its state. The others are numbered after the states.
  int Path(int state, Guards guards) {
    if (guards.empty()) return state;
    effort_.Spend(8 * guards.size());
    const auto [entry, added] = path_numbers_.try_emplace({state, std::move(guards)}, Count(seen_));
    if (added) {
      guarded_paths_.push_back(&entry->first);
      seen_.push_back(0);
    }
    return entry->second;
  }
  int StateOf(int path) const {
    return path < Count(states_) ? path : guarded_paths_[path - Count(states_)]->first;
  }
  const Guards& GuardsOf(int path) const {
    return path < Count(states_) ? no_guards_ : guarded_paths_[path - Count(states_)]->second;
  }
  const Automaton::State& StateOf(Guard guard) const {
    return automata_[guard.automaton].states()[guard.state];
  }

  // Adds `guard` unless it accepts whatever follows.
  void Include(Guard guard, Guards& guards) const {
    const Automaton::State& state = StateOf(guard);
    const auto loops = [&](const Automaton::Edge& edge, const CharSet::Range& range) {
      return edge.target == guard.state && edge.on == range;
    };
    if (!state.accepts || !std::ranges::equal(state.edges, any_.characters.ranges(), loops)) {
      guards.insert(guard);
    }
  }

  // The index of the automaton for the rests of a string that `assertion` allows.
  int Rests(const RegexNode& assertion, int preceding) {
    const bool is_end = assertion.kind == Kind::kEnd;
    const auto [entry, added] = rests_.try_emplace(
        is_end ? std::pair<const RegexNode*, int>() : std::pair(&assertion, preceding),
        Count(automata_));
    if (!added) return entry->second;
    Automaton rests =
        is_end ? Automaton::OfLength({0, 0}, {}, effort_)
               : Determiniser(assertion.parts[0], Match::kAtStart, has_boundaries_, effort_)
                     .Run(preceding);
    if (assertion.kind == Kind::kNotAhead)
      rests = Automaton::OfAll(effort_).Without(rests, effort_);
    automata_.push_back(std::move(rests));
    return entry->second;
  }

  // The paths that `pending` leads to and that wait for a character, ascending.
  std::vector<int> Closure(std::vector<int> pending, int preceding) {
    ++visit_;
    std::vector<int> paths;
    while (!pending.empty()) {
      const int path = pending.back();
      pending.pop_back();
      effort_.Spend(1);
      if (std::exchange(seen_[path], visit_) == visit_) continue;
      if (path == kMatched && open_ended_) return {kMatched};
      const State& state = states_[StateOf(path)];
      if (state.kind == Kind::kCharacter) {
        paths.push_back(path);
        continue;
      }
      Guards guards = GuardsOf(path);
      if (state.kind == Kind::kBehind) {
        if ((state.node->preceding & preceding) == 0) continue;
      } else if (state.kind != Kind::kChoice) {
        const int rests = Rests(*state.node, preceding);
        if (automata_[rests].empty()) continue;
        Include({rests, 0}, guards);
      }
      for (const int next : state.next) pending.push_back(Path(next, guards));
    }
    std::ranges::sort(paths);
    return paths;
  }

  // Where `path` goes on `character`, unless it dies.
  std::optional<int> Move(int path, char32_t character) {
    const State& state = states_[StateOf(path)];
    if (!state.node->characters.Has(character)) return std::nullopt;
    Guards moved;
    for (const Guard guard : GuardsOf(path)) {
      const std::optional<int> next = automata_[guard.automaton].Next(guard.state, character);
      if (!next) return std::nullopt;
      Include({guard.automaton, *next}, moved);
    }
    return Path(state.next[0], std::move(moved));
  }

  // The characters at which the outcome of a step from `paths` may change, ascending.
  std::vector<char32_t> Cuts(const std::vector<int>& paths) {
    std::vector<char32_t> cuts;
    const auto cut = [&](const CharSet::Range& range) {
      effort_.Spend(2);
      cuts.insert(cuts.end(), {range.first, range.last + 1});
    };
    for (const int path : paths) {
      std::ranges::for_each(states_[StateOf(path)].node->characters.ranges(), cut);
      for (const Guard guard : GuardsOf(path)) {
        std::ranges::for_each(StateOf(guard).edges, cut, &Automaton::Edge::on);
      }
    }
    if (has_boundaries_) {
      std::ranges::for_each(WordCharacters().ranges(), cut);
      cut({0, 0x7F});
    }
    std::ranges::sort(cuts);
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    return cuts;
  }

  void Step(const std::vector<int>& paths, const Automaton::Go& go) {
    const std::vector<char32_t> cuts = Cuts(paths);
    for (std::size_t cut = 0; cut + 1 < cuts.size(); ++cut) {
      const char32_t character = cuts[cut];
      effort_.Spend(paths.size());
      std::vector<int> moved;
      for (const int path : paths) {
        if (const std::optional<int> next = Move(path, character)) moved.push_back(*next);
      }
      int preceding = kOtherAsciiBefore;
      if (has_boundaries_ && character > 0x7F) preceding = kNonAsciiBefore;
      if (has_boundaries_ && WordCharacters().Has(character)) preceding = kWordBefore;
      std::vector<int> target = Closure(std::move(moved), preceding);
      if (!target.empty()) go({character, cuts[cut + 1] - 1}, std::move(target));
    }
  }

  const bool open_ended_;  // Anything may follow a match.
  const bool has_boundaries_;
  const RegexNode any_{Kind::kCharacter, CharSet::All()};
  const RegexNode none_{Kind::kCharacter};
  const Guards no_guards_;
  Effort& effort_;
  std::vector<State> states_;
  int start_ = 0;

  std::deque<Automaton> automata_;
  std::map<std::pair<const RegexNode*, int>, int> rests_;
  std::map<GuardedPath, int> path_numbers_;
  std::vector<const GuardedPath*> guarded_paths_;
  std::vector<int> seen_;  // The last visit to each path.
  int visit_ = 0;
};

Automaton CompileRegex(std::string_view pattern, RegexReading reading, Determiniser::Match match,
                       Effort& effort) try {
  if (pattern.size() > kMaxPatternBytes) throw Error("It is over {} bytes.", kMaxPatternBytes);
  // The first keeps long texts possible, and the second fits even where counts multiply.
  constexpr std::int64_t kManyCopies = 1000;
  constexpr std::int64_t kFewCopies = 40;
  for (;;) {
    effort.Spend(4 * pattern.size());
    const RegexTree tree = ParseRegex(pattern, reading);
    try {
      return Determiniser(tree.root, match, tree.has_boundaries, effort).Run(kNothingBefore);
    } catch (const TooLarge&) {
      if (!reading.certainty || tree.optional_copies <= kFewCopies) throw;
      reading.optional_copies = tree.optional_copies > kManyCopies ? kManyCopies : kFewCopies;
    }
  }
} catch (const Error& error) {
  throw Error("In the pattern '{}': {}", Excerpt(pattern), error.what());
}

}  // namespace

Automaton RegexAutomaton(std::string_view pattern, Effort& effort) {
  return CompileRegex(pattern, {}, Determiniser::Match::kWhole, effort);
}

Automaton PatternAutomaton(std::string_view pattern, Certainty certainty, Effort& effort) {
  return CompileRegex(pattern, {certainty}, Determiniser::Match::kAnywhere, effort);
}

}  // namespace lockstep::grammar
