#include "cli/flag_set.h"

#include <algorithm>
#include <numeric>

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

// Levenshtein's.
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

// The name that `typed` misspells or cuts short, or an empty one.
std::string Nearest(const std::string& typed, const std::vector<std::string>& names) {
  constexpr std::size_t kMaxEdits = 3;
  std::string nearest;
  std::size_t least = std::min(kMaxEdits, typed.size() / 3) + 1;
  for (const std::string& name : names) {
    if (typed.size() > name.size() + kMaxEdits) continue;
    const std::size_t edits = EditDistance(typed, name);
    if (edits < least || (nearest.empty() && typed.size() > 4 && name.starts_with(typed))) {
      least = std::min(least, edits);
      nearest = name;
    }
  }
  return nearest;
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
  RefuseUnknown(extra.substr(0, extra.find('=')), advice);
}

void FlagSet::RefuseUnknown(const std::string& name, const std::string& advice) const {
  if (const auto refusal = refusals_.find(name); refusal != refusals_.end()) {
    throw ConfigError("{} is not supported. {}", name, refusal->second);
  }
  std::vector<std::string> names;
  for (const CLI::Option* option : std::as_const(*app_).get_options()) {
    for (const std::string& known : option->get_lnames()) names.push_back("--" + known);
  }
  const std::string nearest = Nearest(name, names);
  throw ConfigError("Unknown flag {}. {}", name,
                    nearest.empty() ? advice : fmt::format("Did you mean {}?", nearest));
}

}  // namespace lockstep
