#include "checkpoint/hub/shards.h"

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/hub/names.h"

namespace lockstep::hub {

std::set<std::string> ReadShardNames(const std::filesystem::path& index) {
  const Json root = ReadJsonFile(index);
  const auto map = root.find("weight_map");
  if (map == root.end() || !map->is_object() || map->empty()) {
    throw ConfigError("{} lists no weights in a weight_map. Use another revision or model.",
                      index.string());
  }
  std::set<std::string> names;
  for (const Json& name : *map) {
    if (!name.is_string() || !IsRelativeName(name.get_ref<const std::string&>())) {
      throw ConfigError(
          "{} names {}, which is not a file of the model. Use another revision or model.",
          index.string(), DumpJson(name).substr(0, 200));
    }
    names.insert(name.get<std::string>());
  }
  return names;
}

}  // namespace lockstep::hub
