#include "cli/launch_line.h"

#include <algorithm>
#include <cctype>
#include <string_view>

namespace lockstep {
namespace {

std::string QuoteForShell(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("%+,-./:=@_").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

std::string SpellFlag(const FlagSet::Flag& flag) {
  if (flag.kind == FlagSet::Kind::kToggle || flag.kind == FlagSet::Kind::kSwitch) {
    if (flag.values.back() == "true") return " " + flag.name;
    return flag.kind == FlagSet::Kind::kToggle ? " --no-" + flag.name.substr(2) : "";
  }
  std::string text = " " + flag.name;
  if (flag.secret) return text + " " + flag.type;
  for (const std::string& value : flag.values) text += " " + QuoteForShell(value);
  return text;
}

}  // namespace

std::string WriteLaunchLine(const FlagSet& flags,
                            const std::function<bool(const FlagSet::Flag&)>& keep,
                            const std::vector<std::string>& extra) {
  std::string positional;  // It goes first, or a flag that takes a list would take it too.
  std::string named;
  for (const FlagSet::Flag& flag : flags.flags()) {
    if (flag.values.empty() || !flag.origin.empty() || !keep(flag)) continue;
    if (flag.name.starts_with('-')) {
      named += SpellFlag(flag);
    } else {
      positional += " " + QuoteForShell(flag.values.back());
    }
  }
  for (const std::string& word : extra) named += " " + QuoteForShell(word);
  return "lockstep serve" + positional + named;
}

}  // namespace lockstep
