#include "cli/parsing/arguments.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/ids.h"
#include "base/json.h"

namespace lockstep {
namespace {

// --name.keys=value
struct Flag {
  std::string name;
  std::optional<std::string> keys;
  std::optional<std::string> value;
};

// Removes from `text` its first `separator` and what follows, and returns the latter.
std::optional<std::string> SplitOff(std::string& text, char separator) {
  const std::size_t at = text.find(separator);
  if (at == std::string::npos) return std::nullopt;
  std::string rest = text.substr(at + 1);
  text.resize(at);
  return rest;
}

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> pieces(1);
  for (const char letter : text) {
    if (letter == separator) {
      pieces.emplace_back();
    } else {
      pieces.back() += letter;
    }
  }
  return pieces;
}

constexpr auto kShortNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"-O", "--optimization-level"},
    {"-ac", "--attention-config"},
    {"-asc", "--api-server-count"},
    {"-cc", "--compilation-config"},
    {"-dc", "--diffusion-config"},
    {"-dcp", "--decode-context-parallel-size"},
    {"-dp", "--data-parallel-size"},
    {"-dpa", "--data-parallel-address"},
    {"-dpb", "--data-parallel-backend"},
    {"-dpe", "--data-parallel-external-lb"},
    {"-dph", "--data-parallel-hybrid-lb"},
    {"-dpl", "--data-parallel-size-local"},
    {"-dpm", "--data-parallel-multi-port-external-lb"},
    {"-dpn", "--data-parallel-rank"},
    {"-dpp", "--data-parallel-rpc-port"},
    {"-dpr", "--data-parallel-start-rank"},
    {"-ep", "--enable-expert-parallel"},
    {"-n", "--nnodes"},
    {"-pcp", "--prefill-context-parallel-size"},
    {"-pp", "--pipeline-parallel-size"},
    {"-q", "--quantization"},
    {"-r", "--node-rank"},
    {"-sc", "--speculative-config"},
    {"-tp", "--tensor-parallel-size"},
});

// A script that was saved with CRLF ends each line's last argument with a CR.
std::vector<std::string> WithoutCarriageReturns(std::vector<std::string> arguments) {
  for (std::string& argument : arguments) {
    if (argument == "\r") {
      throw ConfigError(
          "An argument is a carriage return: the script has Windows line ends, at which a shell "
          "does not continue a line. Save it with LF line ends.");
    }
    if (argument.ends_with('\r')) argument.pop_back();
  }
  return arguments;
}

std::optional<Flag> ReadFlag(const std::string& argument) {
  Flag flag{argument};
  flag.value = SplitOff(flag.name, '=');
  flag.keys = SplitOff(flag.name, '.');
  if (flag.name.size() == 3 && flag.name.starts_with("-O"))
    flag = {.name = "-O", .value = flag.name.substr(2)};
  for (const auto& [abbreviation, name] : kShortNames) {
    if (flag.name == abbreviation) flag.name = name;
  }
  // An argument with a space is a value, such as a template that begins with "---".
  const bool spaced = flag.name.find_first_of(" \n") != std::string::npos;
  if (!flag.name.starts_with("--") || flag.name.size() == 2 || spaced) return std::nullopt;
  std::ranges::replace(flag.name, '_', '-');
  return flag;
}

Json ReadDottedValue(const std::string& text) {
  try {
    return ParseJson(text);
  } catch (const Error&) {
    const auto size = ParseSize(text);
    return size ? Json(*size) : Json(text);
  }
}

// A last key that ends in '+' appends comma-separated items to a list.
void SetDotted(const std::string& name, const Flag& flag, std::map<std::string, Json>& objects) {
  if (!flag.value) throw ConfigError("{}.{} needs a value.", name, *flag.keys);
  std::vector<std::string> keys = Split(*flag.keys, '.');
  const bool appends = keys.back().ends_with('+');
  if (appends) keys.back().pop_back();
  if (Count(keys) >= kMaxJsonDepth) throw ConfigError("{} has too many dotted keys.", name);
  Json* target = &objects[name];
  for (const std::string& key : keys) {
    if (!target->is_object()) *target = Json::object();
    target = &(*target)[key];
  }
  if (!appends) {
    *target = ReadDottedValue(*flag.value);
    return;
  }
  if (!target->is_array()) *target = Json::array();
  for (const std::string& item : Split(*flag.value, ',')) target->push_back(ReadDottedValue(item));
}

}  // namespace

NormalArguments NormalizeArguments(const std::vector<std::string>& given,
                                   const ResolveName& resolve) {
  const std::vector<std::string> arguments = WithoutCarriageReturns(given);
  NormalArguments normal;
  std::map<std::string, Json> dotted;
  std::set<std::string> seen;
  const auto add = [&](const std::string& name, const std::optional<std::string>& value) {
    if (!seen.insert(name).second) normal.repeated.push_back(name);
    if (value && !value->empty()) return normal.arguments.push_back(name + "=" + *value);
    normal.arguments.push_back(name);
    // "--x=" has an empty value, and not the next argument.
    if (value) normal.arguments.emplace_back();
  };
  for (auto next = arguments.begin(); next != arguments.end();) {
    const std::string& argument = *next++;
    std::optional<Flag> flag = ReadFlag(argument);
    const std::optional<std::string> name = flag ? resolve(flag->name) : std::nullopt;
    if (!flag) {
      normal.arguments.push_back(argument);
    } else if (!name) {
      // Nobody knows how many values it takes. They may be secret, so no error should quote them.
      while (!flag->value && next != arguments.end() && !ReadFlag(*next)) ++next;
    } else if (!flag->keys) {
      add(*name, flag->value);
    } else {
      if (!flag->value && next != arguments.end() && !next->starts_with("--"))
        flag->value = *next++;
      try {
        SetDotted(*name, *flag, dotted);
      } catch (const ConfigError& error) {
        normal.problems.emplace_back(error.what());
      }
    }
  }
  for (const auto& [name, object] : dotted) add(name, DumpJson(object));
  return normal;
}

std::optional<std::int64_t> ParseSize(std::string_view text) {
  constexpr std::string_view kSuffixes = "kmgtKMGT";
  const std::size_t suffix = text.empty() ? std::string_view::npos : kSuffixes.find(text.back());
  const int power = suffix == std::string_view::npos ? 0 : static_cast<int>(suffix % 4) + 1;
  if (power > 0) text.remove_suffix(1);

  // Moving the decimal point in the text keeps 25.6k exact.
  std::string digits(text);
  std::string decimals = SplitOff(digits, '.').value_or("");
  const int places = suffix < 4 ? 3 * power : 0;
  if (digits.empty() || Count(decimals) > places) return std::nullopt;
  decimals.resize(places, '0');
  digits += decimals;

  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  const int shift = suffix < 4 ? 0 : 10 * power;
  if (error != std::errc() || end != digits.data() + digits.size() || number >> (63 - shift) != 0) {
    return std::nullopt;
  }
  return static_cast<std::int64_t>(number << shift);
}

}  // namespace lockstep
