#include "grammar/automaton.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/ids.h"

namespace lockstep::grammar {
namespace {

constexpr int kNowhere = -1;

// The first edge that is not wholly below `character`.
auto EdgeFrom(const std::vector<Automaton::Edge>& edges, char32_t character) {
  return std::ranges::lower_bound(edges, character, {},
                                  [](const Automaton::Edge& edge) { return edge.on.last; });
}

}  // namespace

Automaton Automaton::Explore(Key start, const std::function<bool(const Key&, const Go&)>& visit,
                             Effort& effort) {
  std::map<Key, int> numbers;
  std::vector<const Key*> keys;
  const auto number = [&](Key key) {
    effort.Spend(4 + key.size());
    const auto [entry, added] = numbers.try_emplace(std::move(key), Count(keys));
    if (added) keys.push_back(&entry->first);
    if (Count(keys) > kMaxStates) {
      throw TooLarge("It needs an automaton of over {} states. Use smaller counts.", kMaxStates);
    }
    return entry->second;
  };

  Automaton result;
  number(std::move(start));
  while (result.states_.size() < keys.size()) {
    State state;
    state.accepts = visit(*keys[result.states_.size()], [&](CharSet::Range on, Key key) {
      const int target = number(std::move(key));
      if (!state.edges.empty() && state.edges.back().target == target &&
          state.edges.back().on.last + 1 == on.first) {
        state.edges.back().on.last = on.last;
      } else {
        state.edges.push_back({on, target});
      }
    });
    result.states_.push_back(std::move(state));
  }
  result.DropDeadEnds();
  return result;
}

void Automaton::DropDeadEnds() {
  std::vector<std::vector<int>> sources(states_.size());
  std::vector<int> pending;
  for (int state = 0; state < Count(states_); ++state) {
    for (const Edge& edge : states_[state].edges) sources[edge.target].push_back(state);
    if (states_[state].accepts) pending.push_back(state);
  }
  std::vector<bool> alive(states_.size());
  while (!pending.empty()) {
    const int state = pending.back();
    pending.pop_back();
    if (!alive[state]) pending.insert(pending.end(), sources[state].begin(), sources[state].end());
    alive[state] = true;
  }

  std::vector<int> numbers(states_.size(), kNowhere);
  std::vector<State> kept;
  for (int state = 0; state < Count(states_); ++state) {
    if (!alive[state]) continue;
    numbers[state] = Count(kept);
    kept.push_back(std::move(states_[state]));
  }
  for (State& state : kept) {
    for (Edge& edge : state.edges) edge.target = numbers[edge.target];
    std::erase_if(state.edges, [](const Edge& edge) { return edge.target == kNowhere; });
  }
  states_ = std::move(kept);
}

Automaton Automaton::OfLength(CountRange length, const CharSet& alphabet, Effort& effort) {
  const auto visit = [&](const Key& key, const Go& go) {
    const int count = key[0];
    const int next = !length.bounded() && count == length.min ? count : count + 1;
    if (count < length.max) {
      for (const CharSet::Range& range : alphabet.ranges()) go(range, {next});
    }
    return count >= length.min;
  };
  return Explore({0}, visit, effort);
}

Automaton Automaton::OfStrings(std::span<const std::string> strings, Effort& effort) {
  std::vector<std::u32string> sorted;
  for (const std::string& text : strings) {
    effort.Spend(1 + text.size());
    sorted.push_back(Characters(text));
  }
  std::ranges::sort(sorted);

  // A key is a run of the sorted strings and the length of the prefix that they share.
  const auto visit = [&](const Key& key, const Go& go) {
    const int end = key[1];
    const int depth = key[2];
    int from = key[0];
    while (from < end && Count(sorted[from]) == depth) ++from;
    const bool accepts = from > key[0];
    while (from < end) {
      const char32_t character = sorted[from][depth];
      int to = from;
      while (to < end && sorted[to][depth] == character) ++to;
      go({character, character}, {from, to, depth + 1});
      from = to;
    }
    return accepts;
  };
  return Explore({0, Count(sorted), 0}, visit, effort);
}

Automaton Automaton::Product(const Automaton& other, bool subtract, Effort& effort) const {
  if (empty()) return {};
  const State nowhere;
  const auto visit = [&](const Key& key, const Go& go) {
    const State& mine = states_[key[0]];
    const State& theirs = key[1] == kNowhere ? nowhere : other.states_[key[1]];
    effort.Spend(mine.edges.size());
    for (const Edge& edge : mine.edges) {
      char32_t next = edge.on.first;
      for (auto with = EdgeFrom(theirs.edges, next);
           with != theirs.edges.end() && with->on.first <= edge.on.last; ++with) {
        if (subtract && next < with->on.first) {
          go({next, with->on.first - 1}, {edge.target, kNowhere});
        }
        const char32_t last = std::min(edge.on.last, with->on.last);
        go({std::max(next, with->on.first), last}, {edge.target, with->target});
        next = last + 1;
      }
      if (subtract && next <= edge.on.last) go({next, edge.on.last}, {edge.target, kNowhere});
    }
    return mine.accepts && theirs.accepts != subtract;
  };
  return Explore({0, other.empty() ? kNowhere : 0}, visit, effort);
}

Automaton Automaton::Intersect(const Automaton& other, Effort& effort) const {
  return Product(other, /*subtract=*/false, effort);
}

Automaton Automaton::Without(const Automaton& other, Effort& effort) const {
  return Product(other, /*subtract=*/true, effort);
}

// Moore's algorithm: states stay in one class until their edges tell them apart.
Automaton Automaton::Minimal(Effort& effort) const {
  if (empty()) return {};
  std::vector<int> classes(states_.size());
  std::vector<int> examples;  // The first state of each class.
  for (std::size_t before = 0; examples.empty() || examples.size() > before;) {
    before = examples.size();
    examples.clear();
    std::map<Key, int> numbers;
    std::vector<int> refined;
    for (int state = 0; state < Count(states_); ++state) {
      Key signature{classes[state], static_cast<int>(states_[state].accepts)};
      const Edge* last = nullptr;
      for (const Edge& edge : states_[state].edges) {
        if (last != nullptr && last->on.last + 1 == edge.on.first &&
            classes[last->target] == classes[edge.target]) {
          signature.pop_back();
        } else {
          signature.insert(signature.end(),
                           {classes[edge.target], static_cast<int>(edge.on.first)});
        }
        signature.push_back(static_cast<int>(edge.on.last));
        last = &edge;
      }
      effort.Spend(4 + states_[state].edges.size());
      const auto [entry, added] = numbers.try_emplace(std::move(signature), Count(examples));
      if (added) examples.push_back(state);
      refined.push_back(entry->second);
    }
    classes = std::move(refined);
  }
  const auto visit = [&](const Key& key, const Go& go) {
    const State& state = states_[examples[key[0]]];
    for (const Edge& edge : state.edges) go(edge.on, {classes[edge.target]});
    return state.accepts;
  };
  return Explore({0}, visit, effort);
}

// A state is visited after all that lead to it, so one on a cycle is never visited.
std::int64_t Automaton::Longest() const {
  if (empty()) return 0;
  std::vector<int> entries(states_.size());
  for (const State& state : states_) {
    for (const Edge& edge : state.edges) ++entries[edge.target];
  }
  std::vector<std::int64_t> depths(states_.size());
  std::vector<int> order;
  if (entries[0] == 0) order.push_back(0);
  for (int next = 0; next < Count(order); ++next) {
    const int state = order[next];
    for (const Edge& edge : states_[state].edges) {
      depths[edge.target] = std::max(depths[edge.target], depths[state] + 1);
      if (--entries[edge.target] == 0) order.push_back(edge.target);
    }
  }
  return order.size() == states_.size() ? std::ranges::max(depths) : CountRange::kUnbounded;
}

std::int64_t Automaton::LengthThatFits(std::int64_t most, int states, Effort& effort) const {
  std::set<int> reached;  // By the strings of one length.
  if (!empty()) reached.insert(0);
  for (std::int64_t length = 0; length <= most && !reached.empty(); ++length) {
    states -= Count(reached);
    if (states < 0) return length - 1;
    for (const int state : std::exchange(reached, {})) {
      effort.Spend(states_[state].edges.size());
      for (const Edge& edge : states_[state].edges) reached.insert(edge.target);
    }
  }
  return most;
}

std::int64_t Automaton::CountUpTo(std::int64_t most, Effort& effort) const {
  if (Longest() == CountRange::kUnbounded) return most;
  std::map<int, std::int64_t> reached;  // How many strings of one length lead to each state.
  if (!empty()) reached[0] = 1;
  std::int64_t total = 0;
  while (!reached.empty() && total < most) {
    for (const auto& [state, count] : std::exchange(reached, {})) {
      effort.Spend(1 + states_[state].edges.size());
      if (states_[state].accepts) total += count;
      for (const Edge& edge : states_[state].edges) {
        std::int64_t& next = reached[edge.target];
        next = std::min(most, next + count * (edge.on.last - edge.on.first + 1));
      }
    }
  }
  return std::min(total, most);
}

std::optional<int> Automaton::Next(int state, char32_t character) const {
  const std::vector<Edge>& edges = states_[state].edges;
  const auto edge = EdgeFrom(edges, character);
  if (edge == edges.end() || edge->on.first > character) return std::nullopt;
  return edge->target;
}

bool Automaton::Matches(std::string_view text) const {
  if (empty()) return false;
  std::optional<int> state = 0;
  for (const char32_t character : Characters(text)) {
    state = Next(*state, character);
    if (!state) return false;
  }
  return states_[*state].accepts;
}

}  // namespace lockstep::grammar
