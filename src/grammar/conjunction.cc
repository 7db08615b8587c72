#include "grammar/conjunction.h"

#include <algorithm>
#include <set>
#include <string_view>

namespace lockstep::grammar {

unsigned CommonTypes(const Conjunction& schemas) {
  unsigned types = kAnyType;
  for (const Schema* schema : schemas) types &= schema->types;
  return types;
}

CountRange CommonCount(const Conjunction& schemas, CountRange Schema::* count) {
  CountRange common;
  for (const Schema* schema : schemas) {
    common = {std::max(common.min, (schema->*count).min),
              std::min(common.max, (schema->*count).max)};
  }
  return common;
}

Conjunction ItemSchemas(const Conjunction& schemas, std::size_t index) {
  Conjunction item;
  for (const Schema* schema : schemas) {
    const Schema* own =
        index < schema->prefix_items.size() ? schema->prefix_items[index] : schema->other_items;
    if (own != nullptr) item.push_back(own);
  }
  return item;
}

NumberSet CommonNumbers(const Conjunction& schemas) {
  const unsigned types = CommonTypes(schemas);
  NumberSet set{.integers = (types & kInteger) != 0, .fractions = (types & kFraction) != 0};
  for (const Schema* schema : schemas) {
    set.bounds.insert(set.bounds.end(), schema->bounds.begin(), schema->bounds.end());
    if (schema->divisor) set.divisors.push_back(*schema->divisor);
  }
  return set;
}

unsigned IntendedTypes(const Conjunction& schemas) {
  const unsigned types = CommonTypes(schemas);
  unsigned described = 0;
  for (const Schema* schema : schemas) {
    if (schema->lists_properties || !schema->required.empty()) described |= kObject;
    if (schema->other_items != nullptr || !schema->prefix_items.empty()) described |= kArray;
  }
  return types == kAnyType && described != 0 ? described : types;
}

const Schema* WithValues(const Conjunction& schemas) {
  const auto found = std::ranges::find_if(
      schemas, [](const Schema* schema) { return schema->values.has_value(); });
  return found == schemas.end() ? nullptr : *found;
}

std::vector<std::string> NamedKeys(const Conjunction& schemas, Effort& effort) {
  std::vector<std::string> keys;
  std::set<std::string_view> seen;
  for (const auto list : {&Schema::property_order, &Schema::required}) {
    for (const Schema* schema : schemas) {
      for (const std::string& key : schema->*list) {
        effort.Spend(8 + key.size());
        if (seen.insert(key).second) keys.push_back(key);
      }
    }
  }
  return keys;
}

}  // namespace lockstep::grammar
