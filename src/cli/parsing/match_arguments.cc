#include "cli/parsing/match_arguments.h"

#include <algorithm>
#include <optional>
#include <sstream>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "cli/parsing/flag_names.h"

namespace lockstep {
namespace {

// A negative number is a value, and so is text that only begins with dashes, such as a rule or an
// item of a list in Markdown.
bool LooksLikeFlag(std::string_view argument) {
  const bool is_long = argument.starts_with("--");
  if (!argument.starts_with('-') || argument == "-") return false;
  const std::string_view name = argument.substr(is_long ? 2 : 1);
  return name.find_first_of(is_long ? "-! \n" : "! \n0123456789") != 0;
}

void AppendItems(const std::string& value, std::vector<std::string>& values) {
  if (!value.starts_with('[') || !value.ends_with(']')) return values.push_back(value);
  std::istringstream list(value.substr(1, value.size() - 2));
  for (std::string item; std::getline(list, item, ',');) {
    if (!item.empty()) values.push_back(item);
  }
}

class ArgumentMatcher {
 public:
  ArgumentMatcher(std::span<const std::string> arguments, std::vector<FlagSet::Flag>& flags)
      : rest_(arguments), flags_(flags) {}

  bool done() const { return rest_.empty(); }

  // Takes at least one argument. Throws an Error that lacks its full stop.
  void MatchNext() {
    const std::string& argument = Take();
    const bool matched = LooksLikeFlag(argument) ? MatchFlag(argument) : MatchPositional(argument);
    if (!matched) throw Error("Unexpected argument \"{}\"", argument);
  }

 private:
  const std::string& Take() { return std::exchange(rest_, rest_.subspan(1)).front(); }

  const std::string& TakeValue(const FlagSet::Flag& flag) {
    if (!rest_.empty()) return Take();
    std::string type = flag.type.empty() ? "VALUE" : flag.type;
    if (flag.kind == FlagSet::Kind::kValues) type = "TEXT";
    throw Error("{}: 1 required {} missing", flag.name, type);
  }

  std::vector<std::string> TakeValues(const FlagSet::Flag& flag,
                                      const std::optional<std::string>& attached) {
    std::vector<std::string> values;
    if (attached) AppendItems(*attached, values);
    while (values.empty()) AppendItems(TakeValue(flag), values);
    while (!rest_.empty() && !LooksLikeFlag(rest_.front())) AppendItems(Take(), values);
    if (!rest_.empty() && rest_.front() == "--") Take();
    return values;
  }

  bool MatchFlag(const std::string& argument) {
    const std::string name = argument.substr(0, argument.find('='));
    std::optional<std::string> attached;
    if (argument.size() > name.size() + 1) attached = argument.substr(name.size() + 1);
    const auto flag = std::ranges::find_if(flags_, [&](const FlagSet::Flag& each) {
      return each.name == name ||
             (each.kind == FlagSet::Kind::kToggle && NegatedName(each.name) == name);
    });
    if (flag == flags_.end()) return false;

    if (flag->kind == FlagSet::Kind::kValue) {
      flag->values = {attached ? *attached : TakeValue(*flag)};
    } else if (flag->kind == FlagSet::Kind::kValues) {
      flag->values = TakeValues(*flag, attached);
    } else {
      // The only values that are taken, --name=true and --no-name=false, both turn the flag on.
      const bool negated = name != flag->name;
      if (attached && *attached != (negated ? "false" : "true")) {
        throw Error("{} was given a disallowed flag override", name.substr(2));
      }
      flag->values = {negated && !attached ? "false" : "true"};
    }
    return true;
  }

  bool MatchPositional(const std::string& argument) {
    const auto flag = std::ranges::find_if(flags_, [](const FlagSet::Flag& each) {
      return !each.name.starts_with('-') &&
             (each.values.empty() || each.kind == FlagSet::Kind::kValues);
    });
    if (flag != flags_.end()) flag->values.push_back(argument);
    return flag != flags_.end();
  }

  std::span<const std::string> rest_;
  std::vector<FlagSet::Flag>& flags_;
};

}  // namespace

std::vector<std::string> MatchArguments(std::span<const std::string> arguments,
                                        std::vector<FlagSet::Flag>& flags) {
  std::vector<std::string> problems;
  for (ArgumentMatcher matcher(arguments, flags); !matcher.done();) {
    try {
      matcher.MatchNext();
    } catch (const Error& error) {
      problems.emplace_back(error.what());
    }
  }
  return problems;
}

}  // namespace lockstep
