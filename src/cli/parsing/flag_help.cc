#include "cli/parsing/flag_help.h"

#include <algorithm>
#include <cctype>
#include <string_view>
#include <utility>

#include <fmt/core.h>

namespace lockstep {
namespace {

constexpr std::size_t kIndent = 42;
constexpr std::size_t kTextWidth = 100 - kIndent;

struct Entry {
  std::string group;
  std::string name;
  std::string text;
  bool usual = true;
};

std::string Folded(std::string text) {
  for (char& c : text) {
    c = c == '_' ? '-' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  return text;
}

Entry EntryOf(const FlagSet::Flag& flag) {
  std::string name = flag.name;
  if (flag.kind == FlagSet::Kind::kToggle) name.insert(2, "[no-]");
  if (flag.ignored) return {"Accepted, without effect", name, flag.help, false};
  if (!flag.type.empty()) name += " " + flag.type;
  if (flag.kind == FlagSet::Kind::kValues) name += "...";
  return {flag.group.empty() ? "Seldom needed" : flag.group, name, flag.help, !flag.group.empty()};
}

}  // namespace

std::string FormatRow(const std::string& name, const std::string& text) {
  std::string row = fmt::format("  {:{}}", name, kIndent - 2);
  const std::string next_line = "\n" + std::string(kIndent, ' ');
  if (name.size() + 4 > kIndent) row = "  " + name + next_line;
  std::string_view rest = text;
  while (rest.size() > kTextWidth) {
    const std::size_t space = rest.rfind(' ', kTextWidth);
    if (space == std::string_view::npos) break;
    row.append(rest.substr(0, space)).append(next_line);
    rest.remove_prefix(space + 1);
  }
  return row.append(rest) + "\n";
}

std::string FormatHelp(const CommandHelp& help, std::string topic) {
  topic = Folded(std::move(topic));
  std::vector<Entry> entries;
  std::string usage = help.command;
  for (const FlagSet::Flag& flag : help.flags) {
    entries.push_back(EntryOf(flag));
    if (!flag.name.starts_with('-')) usage += " [" + flag.name + "]";
  }
  for (const auto& [name, advice] : help.refusals) {
    entries.push_back({"Refused", name, advice, false});
  }
  const auto count = entries.size();
  const bool has_more = !std::ranges::all_of(entries, &Entry::usual);
  std::erase_if(entries, [&](const Entry& entry) {
    if (topic.empty()) return !entry.usual;
    return topic != "all" && Folded(entry.group + entry.name).find(topic) == std::string::npos;
  });
  if (entries.empty()) return fmt::format("None of the {} flags has \"{}\".\n", count, topic);

  std::string text = fmt::format("{}\n\nUsage: {} [FLAGS]\n", help.description, usage);
  while (!entries.empty()) {
    const std::string group = entries.front().group;
    text += fmt::format("\n{}:\n", group);
    for (const Entry& entry : entries) {
      if (entry.group == group) text += FormatRow(entry.name, entry.text);
    }
    std::erase_if(entries, [&](const Entry& entry) { return entry.group == group; });
  }
  if (topic.empty() && has_more) {
    text += "\n--help=all adds vLLM's other flags, and --help=WORD finds any flag.\n";
  }
  return text;
}

}  // namespace lockstep
