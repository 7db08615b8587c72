#include "cli/parsing/flag_set.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <string_view>

#include <fmt/format.h>

#include "base/check.h"
#include "base/error.h"
#include "base/lines.h"
#include "base/log.h"
#include "cli/parsing/arguments.h"
#include "cli/parsing/config_file.h"
#include "cli/parsing/flag_help.h"
#include "cli/parsing/match_arguments.h"

namespace lockstep {
namespace {

using Kind = FlagSet::Kind;

constexpr const char* kConfig = "--config";
constexpr std::string_view kNegation = "--no-";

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

// The name that `typed` misspells, or an empty one.
std::string Nearest(const std::string& typed, const std::vector<std::string>& names) {
  constexpr std::size_t kMaxEdits = 3;
  std::string nearest;
  std::size_t least = std::min(kMaxEdits, typed.size() / 3) + 1;
  for (const std::string& name : names) {
    if (typed.size() > name.size() + kMaxEdits) continue;
    const std::size_t edits = EditDistance(typed, name);
    if (edits < least) {
      least = edits;
      nearest = name;
    }
  }
  return nearest;
}

// What follows --help=, which is empty for the plain help.
std::optional<std::string> FindHelpTopic(const std::vector<std::string>& arguments) {
  constexpr std::string_view kWithTopic = "--help=";
  for (const std::string& argument : arguments) {
    if (argument == "--help" || argument == "-h") return "";
    if (argument.starts_with(kWithTopic)) return argument.substr(kWithTopic.size());
  }
  return std::nullopt;
}

// Returns no values if the entry leaves the flag unset.
std::vector<std::string> ValuesOf(const ConfigEntry& entry, const FlagSet::Flag& flag) {
  if (entry.unset || (flag.kind == Kind::kValues && entry.text == "[]")) {
    if (flag.secret || flag.refuses_blank)
      throw Error("{} has no value. Give one, or remove the line.", flag.name);
    return {};
  }
  if (flag.kind == Kind::kToggle || flag.kind == Kind::kSwitch) {
    if (!entry.truth) throw Error("{} takes true or false, without quotes.", flag.name);
    return {*entry.truth ? "true" : "false"};
  }
  if (entry.truth) {
    throw Error("{0} takes a value, and YAML reads {1} as true or false. For text, write \"{1}\".",
                flag.name, entry.text);
  }
  return flag.kind == Kind::kValues && entry.items ? *entry.items : std::vector{entry.text};
}

std::string OriginPrefix(const FlagSet::Flag& flag) {
  return flag.origin.empty() ? "" : flag.origin + ": ";
}

[[noreturn]] void RefuseBlankValue(const FlagSet::Flag& flag) {
  throw ConfigError("{}{} has a blank value. Give one, or leave the setting out.",
                    OriginPrefix(flag), flag.name);
}

void Read(const FlagSet::Flag& flag) {
  try {
    flag.read(flag.values);
  } catch (const Error& error) {
    const bool named = std::string_view(error.what()).find(flag.name) != std::string_view::npos;
    throw ConfigError("{}{}{}", OriginPrefix(flag), named ? "" : flag.name + ": ", error.what());
  }
}

}  // namespace

std::string NegatedName(const std::string& name) { return std::string(kNegation) + name.substr(2); }

void FlagSet::Value(const std::string& name, const std::string& type, const std::string& help,
                    ReadValue read) {
  Add({name, Kind::kValue, type, help, heading_,
       [read = std::move(read)](const auto& values) { read(values.front()); }});
}

void FlagSet::Values(const std::string& name, const std::string& type, const std::string& help,
                     ReadValues read) {
  Add({name, Kind::kValues, type, help, heading_, std::move(read)});
}

void FlagSet::Toggle(const std::string& name, const std::string& help,
                     std::function<void(bool)> read) {
  Add({name, Kind::kToggle, "", help, heading_,
       [read = std::move(read)](const auto& values) { read(values.front() == "true"); }});
}

void FlagSet::Switch(const std::string& name, const std::string& help, std::function<void()> read) {
  Add({name, Kind::kSwitch, "", help, heading_, [read = std::move(read)](const auto& values) {
         if (values.front() == "true") read();
       }});
}

void FlagSet::ConfigFile(const std::string& help) {
  Value(kConfig, "FILE", help, [](const std::string& /*path*/) {});
}

void FlagSet::Ignore(const std::string& name, Kind kind, const std::string& reason) {
  const auto notice = [=](const auto& /*values*/) {
    LogInfo("{} has no effect: {}.", name, reason);
  };
  Add({.name = name, .kind = kind, .help = reason, .read = notice, .ignored = true});
}

void FlagSet::Refuse(const std::string& name, std::string advice) {
  if (Find(name) == nullptr) refusals_.emplace(name, std::move(advice));
}

void FlagSet::SetVariable(const std::string& name, const char* variable) {
  CHECK(Find(name) != nullptr, "{} is not declared", name);
  Find(name)->variable = variable;
}

void FlagSet::SetSecret(const std::string& name) {
  CHECK(Find(name) != nullptr, "{} is not declared", name);
  Find(name)->secret = true;
}

void FlagSet::RefuseBlank(const std::string& name) {
  CHECK(Find(name) != nullptr, "{} is not declared", name);
  Find(name)->refuses_blank = true;
}

bool FlagSet::Parse(const std::vector<std::string>& arguments) {
  if (const auto topic = FindHelpTopic(arguments)) {
    fmt::print("{}", FormatHelp({command_, description_, flags_, refusals_}, *topic));
    return false;
  }
  ReadCommandLine(NormalizeArguments(arguments, [&](const auto& name) { return Resolve(name); }));
  if (const Flag* config = Find(kConfig); config != nullptr && !config->values.empty()) {
    ReadConfig(config->values.front());
  }
  auto step = steps_.begin();
  for (std::size_t i = 0; i < flags_.size(); ++i) {
    Flag& flag = flags_[i];
    const char* const variable = flag.variable != nullptr ? std::getenv(flag.variable) : nullptr;
    if (flag.values.empty() && variable != nullptr && (*variable != '\0' || flag.refuses_blank)) {
      flag.values = {variable};
      flag.origin = flag.variable;
    }
    if (flag.refuses_blank) RequireValues(flag);
    if (!flag.values.empty()) Read(flag);
    for (; step != steps_.end() && step->first <= i + 1; ++step) step->second();
  }
  return true;
}

void FlagSet::Add(Flag flag) {
  if (Find(flag.name) == nullptr) flags_.push_back(std::move(flag));
}

FlagSet::Flag* FlagSet::Find(const std::string& name) {
  const auto found = std::ranges::find(flags_, name, &Flag::name);
  return found == flags_.end() ? nullptr : &*found;
}

// As in Python's argparse, a prefix stands for a flag's name if no other name starts with it.
std::string FlagSet::Resolve(const std::string& typed) const {
  std::vector<std::string> names;
  for (const Flag& flag : flags_) {
    names.push_back(flag.name);
    if (flag.kind == Kind::kToggle) names.push_back(NegatedName(flag.name));
  }
  for (const auto& [name, advice] : refusals_) names.insert(names.end(), {name, NegatedName(name)});

  std::vector<std::string> fitting{typed};
  if (std::ranges::count(names, typed) == 0) {
    fitting = names;
    std::erase_if(fitting, [&](const std::string& name) { return !name.starts_with(typed); });
  }
  if (fitting.size() > 1) {
    throw ConfigError("{} is ambiguous: it begins {:.300}.", typed,
                      fmt::to_string(fmt::join(fitting, ", ")));
  }
  if (fitting.empty()) {
    const std::string nearest = Nearest(typed, names);
    if (nearest.empty()) throw ConfigError("Unknown flag {}. See `{} --help`.", typed, command_);
    throw ConfigError("Unknown flag {}. Did you mean {}?", typed, nearest);
  }
  if (fitting.front() != typed) LogInfo("{} is read as {}.", typed, fitting.front());
  return fitting.front();
}

void FlagSet::ReadCommandLine(std::vector<std::string> arguments) {
  for (const auto& [name, advice] : refusals_) {
    std::erase(arguments, NegatedName(name));
    for (const std::string& argument : arguments) {
      if (argument.substr(0, argument.find('=')) != name) continue;
      throw ConfigError("{} is not supported. {}", name, advice);
    }
  }
  // An empty value is refused here, before a repetition of its flag can replace it.
  const Flag* last = nullptr;
  for (const std::string& argument : arguments) {
    if (argument.starts_with("--")) last = Find(argument.substr(0, argument.find('=')));
    if (argument.empty() && last != nullptr && last->refuses_blank) RefuseBlankValue(*last);
  }
  MatchArguments(command_, arguments, flags_);
}

void FlagSet::RequireValues(const Flag& flag) {
  for (const std::string& value : flag.values) {
    if (Trimmed(value).empty()) RefuseBlankValue(flag);
    // A shell drops an unset variable that has no quotes, and the next flag takes its place.
    const std::string name = value.substr(0, value.find('='));
    if (name.starts_with(kNegation) || (name.starts_with("--") && Find(name) != nullptr)) {
      throw ConfigError("{}{} has no value before {}. Give one.", OriginPrefix(flag), flag.name,
                        name);
    }
  }
}

void FlagSet::ReadConfig(const std::string& path) {
  for (const ConfigEntry& entry : ReadConfigFile(path)) {
    try {
      const std::string name = Resolve(entry.name);
      if (name == kConfig) throw Error("one file cannot name another.");
      if (const auto refusal = refusals_.find(name); refusal != refusals_.end()) {
        if (entry.unset || entry.truth == false || entry.text == "[]") continue;
        throw Error("{} is not supported. {}", name, refusal->second);
      }
      Flag* flag = Find(name);
      const bool negated = flag == nullptr;
      if (negated) flag = Find("--" + name.substr(kNegation.size()));
      if (flag == nullptr || (!flag->values.empty() && flag->origin.empty())) continue;
      flag->values = ValuesOf(entry, *flag);
      flag->origin = entry.origin;
      if (negated && entry.truth) flag->values = {*entry.truth ? "false" : "true"};
    } catch (const Error& error) {
      throw ConfigError("{}: {}", entry.origin, error.what());
    }
  }
}

}  // namespace lockstep
