#pragma once

#include <deque>
#include <map>
#include <memory>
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

// A set of strings that a schema asks for.
struct Pattern {
  Automaton strings;                  // Those that surely match.
  std::optional<std::string> source;  // The regular expression. Without one, `strings` is exact.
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
  std::vector<const Schema*> excluded;  // None of these may hold.
  // These must hold too. Each is only an any_of, which stands for `if` or for one dependency.
  std::vector<const Schema*> conditions;
  // What not every validator checks, such as a keyword of another draft than the schema's own. A
  // value that is written satisfies it, but a value that breaks it may still satisfy the schema.
  Schema* precaution = nullptr;

  std::vector<Bound> bounds;
  std::optional<Divisor> divisor;

  CountRange length;
  std::shared_ptr<const Pattern> pattern;
  const Automaton* format = nullptr;  // It guides what is written, and decides nothing else.

  CountRange item_count;
  std::vector<const Schema*> prefix_items;
  const Schema* other_items = nullptr;
  bool unique_items = false;

  CountRange property_count;
  bool lists_properties = false;  // The schema has `properties`, even if that is empty.
  std::vector<std::string> property_order;
  std::map<std::string, const Schema*> properties;
  std::vector<std::pair<std::shared_ptr<const Pattern>, const Schema*>> pattern_properties;
  const Schema* other_properties = nullptr;
  const Schema* property_names = nullptr;
  std::vector<std::string> required;
  bool only_lacks_key = false;  // LackingKey() made the schema.
};

// The schema `false`.
const Schema& NoValue();

// The schema of any value but an object that has `key`.
Schema LackingKey(const std::string& key, std::string path);

struct SchemaOptions {
  bool closes_objects = false;  // As in Constraint.
  bool skips_faults = false;    // A keyword that would be refused is passed over.
};

// Reads `document`, which is the first of the result, and every schema that it leads to. Throws an
// Error that names the keyword and its path if one is malformed or cannot be enforced. A keyword
// that no draft defines is an annotation.
std::deque<Schema> ReadSchemas(const Json& document, SchemaOptions options, Effort& effort);

// The one bit of Types that `value` has.
unsigned TypeOf(const Json& value);

// A text that is equal for the values that JSON Schema takes as equal, such as 1 and 1.0.
std::string CanonicalText(const Json& value);

// `number` must be a JSON number.
Decimal ToDecimal(const Json& number);

}  // namespace lockstep::grammar
