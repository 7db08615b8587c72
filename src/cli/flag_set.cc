#include "cli/flag_set.h"

#include <algorithm>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include "base/error.h"
#include "cli/arguments.h"

namespace lockstep {
namespace {

// Shows a toggle as --[no-]name.
class HelpFormatter final : public CLI::Formatter {
 public:
  HelpFormatter() { column_width(40); }

  std::string make_option_name(const CLI::Option* option, bool positional) const override {
    if (option->get_fnames().empty()) return Formatter::make_option_name(option, positional);
    return "--[no-]" + option->get_lnames().front();
  }
};

template <typename Value>
std::function<void(const Value&)> Naming(std::string name, std::function<void(const Value&)> read) {
  return [name = std::move(name), read = std::move(read)](const Value& value) {
    try {
      read(value);
    } catch (const Error& error) {
      const bool named = std::string_view(error.what()).find(name) != std::string_view::npos;
      throw ConfigError("{}{}", named ? "" : name + ": ", error.what());
    }
  };
}

}  // namespace

FlagSet::FlagSet(const std::string& command, const std::string& description)
    : app_(std::make_unique<CLI::App>(description, command)) {
  app_->option_defaults()->take_last();
  app_->allow_extras();
  app_->formatter(std::make_shared<HelpFormatter>());
}

FlagSet::~FlagSet() = default;

void FlagSet::Value(const std::string& name, const std::string& type, const std::string& help,
                    ReadValue read) {
  const auto callback = [read = Naming(name, std::move(read))](const CLI::results_t& values) {
    read(values.back());
    return true;
  };
  app_->add_option(name, callback, help)->type_name(type)->group(heading_);
}

void FlagSet::Values(const std::string& name, const std::string& type, const std::string& help,
                     ReadValues read) {
  using Repeats = std::vector<std::vector<std::string>>;
  const auto callback = [read = Naming(name, std::move(read))](const Repeats& repeats) {
    read(repeats.back());
  };
  app_->add_option_function<Repeats>(name, callback, help)
      ->take_all()
      ->type_name(type)
      ->group(heading_);
}

void FlagSet::Toggle(const std::string& name, const std::string& help,
                     std::function<void(bool)> read) {
  const auto callback = [read = std::move(read)](std::int64_t value) { read(value > 0); };
  app_->add_flag_function(fmt::format("{},!--no-{}", name, name.substr(2)), callback, help)
      ->take_last()
      ->disable_flag_override()
      ->group(heading_);
}

void FlagSet::Switch(const std::string& name, const std::string& help, std::function<void()> read) {
  app_->add_flag_callback(name, std::move(read), help)->disable_flag_override()->group(heading_);
}

bool FlagSet::Parse(const std::vector<std::string>& arguments) {
  std::vector<std::string> reversed = NormalizeArguments(arguments);
  std::ranges::reverse(reversed);
  const std::string advice = fmt::format("See `{} --help`.", app_->get_name());
  try {
    app_->parse(reversed);
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app_->help());
    return false;
  } catch (const CLI::ParseError& error) {
    throw ConfigError("{}. {}", error.what(), advice);
  }
  const std::vector<std::string> extras = app_->remaining();
  if (extras.empty()) return true;
  const std::string& extra = extras.front();
  if (!extra.starts_with('-')) throw ConfigError("Unexpected argument \"{}\". {}", extra, advice);
  throw ConfigError("Unknown flag {}. {}", extra.substr(0, extra.find('=')), advice);
}

}  // namespace lockstep
