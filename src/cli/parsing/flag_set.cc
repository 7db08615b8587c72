#include "cli/parsing/flag_set.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <set>
#include <string_view>

#include <fmt/format.h>

#include "base/check.h"
#include "base/error.h"
#include "base/lines.h"
#include "base/log.h"
#include "cli/parsing/arguments.h"
#include "cli/parsing/config_errors.h"
#include "cli/parsing/config_file.h"
#include "cli/parsing/flag_help.h"
#include "cli/parsing/flag_names.h"
#include "cli/parsing/match_arguments.h"

namespace lockstep {
namespace {

using Kind = FlagSet::Kind;

constexpr const char* kConfig = "--config";
constexpr std::string_view kNegation = "--no-";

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

std::string BlankValueProblem(const FlagSet::Flag& flag) {
  return fmt::format("{}{} has a blank value. Give one, or leave the setting out.",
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

void FlagSet::SetAlias(const std::string& name, const std::string& alias) {
  CHECK(Find(name) != nullptr, "{} is not declared", name);
  aliases_.emplace(alias, name);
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

void FlagSet::Then(std::function<void()> step, std::vector<std::string> needs) {
  steps_.emplace(flags_.size(), Step{std::move(step), std::move(needs)});
}

bool FlagSet::Parse(const std::vector<std::string>& arguments) {
  if (const auto topic = FindHelpTopic(arguments)) {
    fmt::print("{}", FormatHelp({command_, description_, flags_, refusals_}, *topic));
    return false;
  }
  spellings_ = Spellings();
  Attempt([&] { ReadCommandLine(arguments); });
  if (const Flag* config = Find(kConfig); config != nullptr && !config->values.empty()) {
    Attempt([&] { ReadConfig(config->values.front()); });
  }
  ReadFlags();
  // These lines come last, because the flags choose the form of the log.
  for (const auto& [typed, name] : abbreviations_) LogInfo("{} is read as {}.", typed, name);
  for (const std::string& name : repeated_) {
    LogWarning("{} is given more than once; the last holds.", name);
  }
  std::set<std::string> reported;
  std::erase_if(problems_, [&](const auto& problem) { return !reported.insert(problem).second; });
  if (!problems_.empty()) throw ConfigErrors(problems_);
  return true;
}

void FlagSet::Add(Flag flag) {
  if (Find(flag.name) == nullptr) flags_.push_back(std::move(flag));
}

FlagSet::Flag* FlagSet::Find(const std::string& name) {
  const auto found = std::ranges::find(flags_, name, &Flag::name);
  return found == flags_.end() ? nullptr : &*found;
}

// Returns false, and keeps the message, if `work` throws an Error.
bool FlagSet::Attempt(const std::function<void()>& work) try {
  work();
  return true;
} catch (const Error& error) {
  problems_.emplace_back(error.what());
  return false;
}

// Every name that may be typed, with the declared name, or its "--no-" form, that it means.
std::map<std::string, std::string> FlagSet::Spellings() const {
  std::map<std::string, std::string> spellings = aliases_;
  const auto add = [&](const std::string& name, bool has_negative) {
    spellings[name] = name;
    if (!has_negative) return;
    spellings.emplace(NegatedName(name), NegatedName(name));
    if (const auto opposite = OppositeName(name)) {
      spellings.emplace(*opposite, NegatedName(name));
      spellings.emplace(NegatedName(*opposite), name);
    }
  };
  for (const Flag& flag : flags_) add(flag.name, flag.kind == Kind::kToggle);
  for (const auto& [name, advice] : refusals_) add(name, true);
  return spellings;
}

// As in Python's argparse, a prefix stands for a flag's name if no other name starts with it.
std::string FlagSet::Resolve(const std::string& typed) {
  if (const auto exact = spellings_.find(typed); exact != spellings_.end()) return exact->second;
  std::vector<std::string> names;
  std::vector<std::string> fitting;
  for (const auto& [name, meaning] : spellings_) {
    names.push_back(name);
    if (name.starts_with(typed)) fitting.push_back(name);
  }
  if (fitting.size() > 1) {
    throw ConfigError("{} is ambiguous: it begins {:.300}.", typed,
                      fmt::to_string(fmt::join(fitting, ", ")));
  }
  if (fitting.empty()) {
    const auto meant = SuggestName(typed, names);
    if (!meant) throw ConfigError("Unknown flag {}. See `{} --help`.", typed, command_);
    throw ConfigError("Unknown flag {}. Did you mean {}?", typed, *meant);
  }
  abbreviations_[typed] = fitting.front();
  return spellings_.at(fitting.front());
}

// Resolves a name on the command line. Returns nothing, and keeps the reason, if it cannot be used.
std::optional<std::string> FlagSet::Admit(const std::string& typed) {
  std::optional<std::string> admitted;
  Attempt([&] {
    const std::string name = Resolve(typed);
    if (const auto refusal = refusals_.find(name); refusal != refusals_.end()) {
      throw ConfigError("{} is not supported. {}", name, refusal->second);
    }
    admitted = name;
  });
  return admitted;
}

void FlagSet::ReadCommandLine(const std::vector<std::string>& given) {
  NormalArguments normal = NormalizeArguments(given, [&](const auto& name) { return Admit(name); });
  std::vector<std::string>& arguments = normal.arguments;
  repeated_ = std::move(normal.repeated);
  problems_.insert(problems_.end(), normal.problems.begin(), normal.problems.end());
  for (const auto& [name, advice] : refusals_) std::erase(arguments, NegatedName(name));

  // An empty value is refused here, before a repetition of its flag can replace it.
  const Flag* last = nullptr;
  for (const std::string& argument : arguments) {
    if (argument.starts_with("--")) last = Find(argument.substr(0, argument.find('=')));
    if (argument.empty() && last != nullptr && last->refuses_blank) {
      problems_.push_back(BlankValueProblem(*last));
    }
  }
  for (const std::string& problem : MatchArguments(arguments, flags_)) {
    problems_.push_back(fmt::format("{}. See `{} --help`.", problem, command_));
  }
}

void FlagSet::RequireValues(const Flag& flag) {
  for (const std::string& value : flag.values) {
    if (Trimmed(value).empty()) throw ConfigError("{}", BlankValueProblem(flag));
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
      problems_.push_back(fmt::format("{}: {}", entry.origin, error.what()));
    }
  }
}

void FlagSet::ReadFlags() {
  std::set<std::string> failed;
  const auto has_failed = [&](const std::string& name) { return failed.contains(name); };
  auto step = steps_.begin();
  for (std::size_t i = 0; i < flags_.size(); ++i) {
    Flag& flag = flags_[i];
    const char* const variable = flag.variable != nullptr ? std::getenv(flag.variable) : nullptr;
    if (flag.values.empty() && variable != nullptr && (*variable != '\0' || flag.refuses_blank)) {
      flag.values = {variable};
      flag.origin = flag.variable;
    }
    const bool good = Attempt([&] {
      if (flag.refuses_blank) RequireValues(flag);
      if (!flag.values.empty()) Read(flag);
    });
    if (!good) failed.insert(flag.name);
    for (; step != steps_.end() && step->first <= i + 1; ++step) {
      if (std::ranges::none_of(step->second.needs, has_failed)) Attempt(step->second.run);
    }
  }
}

}  // namespace lockstep
