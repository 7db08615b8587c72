#include "cli/parsing/flag_names.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>
#include <string_view>
#include <utility>
#include <vector>

namespace lockstep {
namespace {

constexpr std::string_view kEnable = "--enable-";
constexpr std::string_view kDisable = "--disable-";

// The Levenshtein distance.
std::size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

// Whether the word reverses a name that lacks it, or that has a similar word in its place: "max",
// "include" or "async". A misspelt "disable" counts.
bool Reverses(std::string_view word) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"no", "non", "not", "exclude", "min", "sync", "disallow", "distrust", "untrust"});
  if (std::ranges::count(kWords, word) > 0) return true;
  if (word.size() > kDisable.size()) return false;
  const std::size_t edits = EditDistance(word, "disable");
  return edits <= 2 && edits < EditDistance(word, "enable");
}

bool IsNegative(std::string_view name) {
  bool negative = false;
  for (const auto word : std::views::split(name, '-')) {
    negative ^= Reverses(std::string_view(word.begin(), word.end()));
  }
  return negative;
}

// What a name turns on or off.
std::string_view SubjectOf(std::string_view name) {
  for (const std::string_view prefix : {"--", "no-", "enable-", "disable-"}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return name;
}

}  // namespace

std::string NegatedName(const std::string& name) { return "--no-" + name.substr(2); }

std::optional<std::string> OppositeName(const std::string& name) {
  if (name.starts_with(kEnable)) return std::string(kDisable) + name.substr(kEnable.size());
  if (name.starts_with(kDisable)) return std::string(kEnable) + name.substr(kDisable.size());
  return std::nullopt;
}

std::optional<std::string> SuggestName(const std::string& typed,
                                       std::span<const std::string> names) {
  constexpr std::size_t kMaxEdits = 3;
  const bool negative = IsNegative(typed);
  std::optional<std::string> nearest;
  std::size_t least = std::min(kMaxEdits, typed.size() / 3) + 1;
  for (const std::string& name : names) {
    if (SubjectOf(name) == SubjectOf(typed) && IsNegative(name) == negative) return name;
    if (typed.size() > name.size() + kMaxEdits) continue;
    if (const std::size_t edits = EditDistance(typed, name); edits < least) {
      least = edits;
      nearest = name;
    }
  }
  return nearest && IsNegative(*nearest) == negative ? nearest : std::nullopt;
}

}  // namespace lockstep
