#include "cli/parsing/flag_values.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include <fmt/format.h>

#include "base/json.h"
#include "base/lines.h"
#include "cli/parsing/arguments.h"

namespace lockstep {

void RequireOneOf(Text text, const std::vector<std::string_view>& choices) {
  if (std::ranges::count(choices, text) > 0) return;
  throw Error("\"{}\" is not supported. Choose from {}.", text,
              fmt::to_string(fmt::join(choices, ", ")));
}

std::int64_t ReadSize(Text text, std::int64_t most) {
  const auto size = ParseSize(text);
  if (size > 0 && size <= most) return *size;
  throw Error("\"{}\" is not a size from 1 to {}, such as 4096, 32k (32000) or 32K (32768).", text,
              most);
}

int ReadTokenCount(Text text) { return static_cast<int>(ReadSize(text, 1 << 30)); }

std::vector<std::string> ReadCommaList(Text text) {
  std::vector<std::string> items;
  std::istringstream list(text);
  for (std::string item; std::getline(list, item, ',');) {
    if (!Trimmed(item).empty()) items.emplace_back(Trimmed(item));
  }
  return items;
}

std::shared_ptr<const Json> ReadObject(Text text) {
  auto object = std::make_shared<const Json>(ParseJson(text));
  if (!object->is_object()) throw Error("the value must be a JSON object.");
  return object;
}

bool ReadSwitchVariable(const char* name, bool unset) {
  const char* given = std::getenv(name);
  const std::string_view value = given == nullptr ? "" : given;
  if (value.empty()) return unset;
  if (value == "1" || value == "true" || value == "True") return true;
  if (value == "0" || value == "false" || value == "False") return false;
  throw ConfigError("{} is \"{}\". Set it to 0 or 1.", name, value);
}

int ReadCountVariable(const char* name, int unset) {
  const char* given = std::getenv(name);
  if (given == nullptr || *given == '\0') return unset;
  if (const auto count = ParseNumber<int>(given); count > 0) return *count;
  throw ConfigError("{} is \"{}\". Set it to a whole number above 0.", name, given);
}

std::vector<std::string> ReadNames(const std::vector<std::string>& values) {
  if (values.empty() || std::ranges::count(values, "") > 0) throw Error("a value is empty.");
  return values;
}

}  // namespace lockstep
