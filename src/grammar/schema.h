#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/json_fwd.h"
#include "grammar/automaton.h"
#include "grammar/numbers.h"

namespace lockstep::grammar {

// Kinds of JSON value, as bits. The type "number" is kInteger | kFraction.
enum Types : unsigned {
  kNull = 1,
  kBoolean = 2,
  kInteger = 4,
  kFraction = 8,
  kString = 16,
  kArray = 32,
  kObject = 64,
  kAnyType = 127,
};

// The keywords of one JSON Schema, checked. It points into the Json that it was read from.
struct Schema {
  std::string path;  // A JSON Pointer, for messages.

  unsigned types = kAnyType;
  // The values of enum and const, in their order and as CanonicalText() spells them.
  std::optional<std::vector<const Json*>> values;
  std::set<std::string> canonical_values;

  std::vector<const Schema*> all_of;  // Includes the target of $ref.
  std::vector<const Schema*> any_of;
  std::vector<const Schema*> one_of;

  std::vector<Bound> bounds;
  std::optional<int> divisor;

  CountRange length;
  std::optional<Automaton> pattern;
  const Automaton* format = nullptr;

  CountRange item_count;
  std::vector<const Schema*> prefix_items;
  const Schema* other_items = nullptr;

  CountRange property_count;
  bool lists_properties = false;  // The schema has `properties`, even if that is empty.
  std::vector<std::string> property_order;
  std::map<std::string, const Schema*> properties;
  std::vector<std::pair<Automaton, const Schema*>> pattern_properties;
  const Schema* other_properties = nullptr;
  const Schema* property_names = nullptr;
  std::vector<std::string> required;
};

// Reads `document`, which is the first of the result, and every schema that it leads to. Throws an
// Error that names the keyword and its path unless each can be enforced or is an annotation.
std::deque<Schema> ReadSchemas(const Json& document, Effort& effort);

// A text that is equal for the values that JSON Schema takes as equal, such as 1 and 1.0.
std::string CanonicalText(const Json& value);

// `number` must be a JSON number.
Decimal ToDecimal(const Json& number);

}  // namespace lockstep::grammar
