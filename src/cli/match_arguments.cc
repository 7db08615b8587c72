// The only source of the program that includes CLI11, which is slow to compile.

#include "cli/match_arguments.h"

#include <algorithm>
#include <cstdint>

#include <CLI/CLI.hpp>

#include "base/error.h"

namespace lockstep {
namespace {

void Declare(CLI::App& app, FlagSet::Flag& flag) {
  using Repeats = std::vector<std::vector<std::string>>;
  const auto value = [&flag](const CLI::results_t& values) {
    flag.values = {values.back()};
    return true;
  };
  const auto values = [&flag](const Repeats& repeats) { flag.values = repeats.back(); };
  const auto truth = [&flag](std::int64_t sum) { flag.values = {sum > 0 ? "true" : "false"}; };
  switch (flag.kind) {
    case FlagSet::Kind::kValue:
      app.add_option(flag.name, value)->type_name(flag.type.empty() ? "VALUE" : flag.type);
      break;
    case FlagSet::Kind::kValues:
      app.add_option_function<Repeats>(flag.name, values)->take_all();
      break;
    case FlagSet::Kind::kToggle:
    case FlagSet::Kind::kSwitch:
      const bool negates = flag.kind == FlagSet::Kind::kToggle;
      app.add_flag_function(flag.name + (negates ? ",!--no-" + flag.name.substr(2) : ""), truth)
          ->take_last()
          ->disable_flag_override();
  }
}

}  // namespace

void MatchArguments(const std::string& command, std::vector<std::string> arguments,
                    std::vector<FlagSet::Flag>& flags) {
  CLI::App app;
  app.set_help_flag();
  app.option_defaults()->take_last();
  app.allow_extras();
  for (FlagSet::Flag& flag : flags) {
    // CLI11 compares each new name with all the others, which is slow for hundreds.
    const auto mentions = [&](const std::string& text) {
      return text.find(flag.name.substr(1)) != std::string::npos;
    };
    if (!flag.name.starts_with('-') || std::ranges::any_of(arguments, mentions)) Declare(app, flag);
  }
  std::ranges::reverse(arguments);
  try {
    app.parse(arguments);
  } catch (const CLI::ParseError& error) {
    throw ConfigError("{}. See `{} --help`.", error.what(), command);
  }
  if (const std::vector<std::string> extras = app.remaining(); !extras.empty()) {
    throw ConfigError("Unexpected argument \"{}\". See `{} --help`.", extras.front(), command);
  }
}

}  // namespace lockstep
