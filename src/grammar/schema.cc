#include "grammar/schema.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string_view>

#include "base/ids.h"
#include "base/json.h"
#include "grammar/formats.h"
#include "grammar/regex.h"
#include "grammar/schema_index.h"

namespace lockstep::grammar {
namespace {

constexpr int kMaxDivisorUnits = 1024;
constexpr int kMaxDivisorScale = 20;
// The parser rounds an integer beyond 64 bits to a double.
constexpr double kRounded = 0x1p63;

// The keywords that can make a value invalid, each with the first draft that has it. `then`,
// `else`, `minContains` and `maxContains` mean nothing by themselves.
const std::map<std::string_view, SchemaDraft> kAssertions = [] {
  std::map<std::string_view, SchemaDraft> drafts;
  const auto add = [&](SchemaDraft draft, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) drafts[name] = draft;
  };
  add(SchemaDraft::k3, {"$ref",
                        "additionalItems",
                        "additionalProperties",
                        "dependencies",
                        "enum",
                        "exclusiveMaximum",
                        "exclusiveMinimum",
                        "format",
                        "items",
                        "maxItems",
                        "maxLength",
                        "maximum",
                        "minItems",
                        "minLength",
                        "minimum",
                        "pattern",
                        "patternProperties",
                        "properties",
                        "type",
                        "uniqueItems"});
  add(SchemaDraft::k4, {"allOf", "anyOf", "maxProperties", "minProperties", "multipleOf", "not",
                        "oneOf", "required"});
  add(SchemaDraft::k6, {"const", "contains", "propertyNames"});
  add(SchemaDraft::k7, {"if"});
  add(SchemaDraft::k2019, {"$recursiveRef", "dependentRequired", "dependentSchemas",
                           "unevaluatedItems", "unevaluatedProperties"});
  add(SchemaDraft::k2020, {"$dynamicRef", "prefixItems"});
  return drafts;
}();
const std::set<std::string_view> kOnlyInDraft3 = {"disallow", "divisibleBy", "extends"};

const std::map<std::string_view, unsigned> kTypeNames = {
    {"null", kNull},       {"boolean", kBoolean},
    {"integer", kInteger}, {"number", kInteger | kFraction},
    {"string", kString},   {"array", kArray},
    {"object", kObject}};

void Require(bool condition, std::string_view what) {
  if (!condition) throw Error("It must be {}.", what);
}

const std::string& Text(const Json& value) {
  Require(value.is_string(), "a string");
  return value.get_ref<const std::string&>();
}

std::int64_t Size(const Json& value) {
  Require(value.is_number() && value >= 0 && ToDecimal(value).fraction.empty(),
          "a whole number, not negative");
  // No output reaches 2^31 characters or items, so such a size is no bound.
  return value.get<double>() < 0x1p31 ? value.get<std::int64_t>() : CountRange::kUnbounded;
}

bool MayBeRounded(const Json& value) {
  if (value.is_structured()) return std::any_of(value.begin(), value.end(), MayBeRounded);
  return value.is_number_float() && std::abs(value.get<double>()) >= kRounded;
}

Bound ReadBound(const Json& value, bool lower, bool exclusive) {
  Require(value.is_number(), "a number");
  if (!MayBeRounded(value)) return {ToDecimal(value), lower, exclusive};
  // One step inwards is within the bound, whichever way that was rounded.
  const double inside = std::nextafter(value.get<double>(), lower ? HUGE_VAL : -HUGE_VAL);
  Require(std::isfinite(inside), "within the range of a double");
  return {ToDecimal(inside), lower, false};
}

unsigned ReadTypes(const Json& value) {
  unsigned types = 0;
  for (const Json& name : value) {  // A string iterates over itself.
    const auto type = kTypeNames.find(Text(name));
    if (type == kTypeNames.end()) throw Error("'{}' is not a type.", Excerpt(Text(name)));
    types |= type->second;
  }
  Require(types != 0, "a type or a list of types");
  return types;
}

Divisor ReadDivisor(const Json& value) {
  Require(value.is_number() && value > 0, "a positive number");
  const Decimal number = ToDecimal(value);
  const std::string digits = number.whole + number.fraction;
  Divisor divisor{.units = kMaxDivisorUnits + 1, .scale = Count(number.fraction)};
  std::from_chars(digits.data(), digits.data() + digits.size(), divisor.units);
  Require(divisor.units <= kMaxDivisorUnits && divisor.scale <= kMaxDivisorScale,
          fmt::format("at most {} once its point is left out, and have at most {} decimals",
                      kMaxDivisorUnits, kMaxDivisorScale));
  return divisor;
}

class SchemaReader {
 public:
  SchemaReader(const Json& document, SchemaOptions options, Effort& effort)
      : document_(document), options_(options), effort_(effort), index_(document, effort) {}

  std::deque<Schema> Read() {
    At(document_, "#");
    for (; !unread_.empty(); unread_.pop_front()) {
      Read(*unread_.front(), *by_source_[unread_.front()]);
    }
    for (const Schema& schema : schemas_) Height(schema, 0);
    return std::move(schemas_);
  }

 private:
  Schema& Add(Schema schema) {
    effort_.Spend(100);
    Schema& added = schemas_.emplace_back(std::move(schema));
    writable_[&added] = &added;
    return added;
  }

  // Only queues the schema, so that no chain of references can deepen the stack.
  const Schema* At(const Json& source, std::string_view path) {
    Schema*& schema = by_source_[&source];
    if (schema == nullptr) {
      schema = &Add({.path = Excerpt(path)});
      unread_.push_back(&source);
    }
    return schema;
  }

  Schema& Precaution(Schema& schema) {
    if (schema.precaution == nullptr) schema.precaution = &Add({.path = schema.path});
    return *schema.precaution;
  }

  // Equal patterns share one object, by which the rules for them are shared too.
  std::shared_ptr<const Pattern> ReadPattern(const std::string& source) {
    std::shared_ptr<const Pattern>& pattern = patterns_[source];
    if (pattern == nullptr) {
      // If faults are skipped, patterns that are too complex must not cost the other keywords.
      Effort& effort = options_.skips_faults ? pattern_effort_ : effort_;
      pattern = std::make_shared<const Pattern>(
          PatternAutomaton(source, Certainty::kSurely, effort), source);
    }
    return pattern;
  }

  std::vector<const Schema*> List(const Json& list, const std::string& path) {
    Require(list.is_array(), "an array of schemas");
    std::vector<const Schema*> schemas;
    for (const Json& item : list)
      schemas.push_back(At(item, fmt::format("{}/{}", path, schemas.size())));
    return schemas;
  }

  void Read(const Json& source, Schema& schema) {
    if (source == false) schema.types = 0;
    if (!source.is_object()) {
      if (source.is_boolean() || options_.skips_faults) return;
      throw Error("The schema at {} must be an object or a boolean.", schema.path);
    }
    const SchemaDraft draft = index_.DraftOf(source);
    const bool only_reference = draft <= SchemaDraft::k7 && source.contains("$ref");
    for (const auto& [name, value] : source.get_ref<const Json::object_t&>()) {
      const auto known = kAssertions.find(name);
      const bool asserts =
          known != kAssertions.end() || (draft == SchemaDraft::k3 && kOnlyInDraft3.contains(name));
      if (!asserts && name != "discriminator") continue;
      // Later drafts dropped `dependencies`, and a validator may fall back on one of them.
      const bool checked = known != kAssertions.end() && known->second <= draft &&
                           name != "dependencies" && (!only_reference || name == "$ref");
      Schema& into = checked ? schema : Precaution(schema);
      const Keyword read{name, value, source, schema.path + "/" + name};
      try {
        if (!ReadGeneral(read, into) && !ReadCondition(read, into) && !ReadNumeric(read, into) &&
            !ReadTextual(read, into) && !ReadArray(read, into) && !ReadObject(read, into)) {
          throw Error("It is not supported. Remove it, and check the reply for it instead.");
        }
      } catch (const Error& error) {
        if (options_.skips_faults) continue;
        throw Error("The keyword '{}' at {}: {}", Excerpt(name), schema.path, error.what());
      }
    }
    if (options_.closes_objects && schema.lists_properties && schema.other_properties == nullptr) {
      const Schema* closed = &Add({.path = schema.path,
                                   .properties = schema.properties,
                                   .pattern_properties = schema.pattern_properties,
                                   .other_properties = &NoValue()});
      Precaution(schema).all_of.push_back(closed);
    }
  }

  // Each of the following reads a keyword of its group, or returns false.
  struct Keyword {
    const std::string& name;
    const Json& value;
    const Json& parent;
    std::string path;
  };

  bool ReadGeneral(const Keyword& keyword, Schema& schema) {
    const auto& [name, value, parent, path] = keyword;
    if (name == "type") {
      schema.types &= ReadTypes(value);
    } else if (name == "const") {
      Restrict({&value}, schema);
    } else if (name == "enum") {
      Require(value.is_array(), "an array");
      std::vector<const Json*> values;
      for (const Json& item : value) values.push_back(&item);
      Restrict(values, schema);
    } else if (name == "$ref") {
      schema.all_of.push_back(At(index_.Resolve(parent, Text(value)), Text(value)));
    } else if (name == "not") {
      schema.excluded.push_back(At(value, path));
    } else if (name == "allOf" || name == "anyOf" || name == "oneOf") {
      auto& list = name == "allOf"   ? schema.all_of
                   : name == "anyOf" ? schema.any_of
                                     : schema.one_of;
      for (const Schema* branch : List(value, path)) list.push_back(branch);
      Require(!value.empty(), "an array of at least one schema");
    } else if (name == "discriminator") {
      // Pydantic needs the tag to pick a branch, yet does not require one that has a default.
      const Json* tag = Child(value, "propertyName");
      if (tag != nullptr && tag->is_string()) schema.required.push_back(Text(*tag));
    } else {
      return false;
    }
    return true;
  }

  bool ReadCondition(const Keyword& keyword, Schema& schema) {
    const auto& [name, value, parent, path] = keyword;
    const auto either = [&](const Schema* first, const Schema* second) {
      schema.conditions.push_back(&Add({.path = schema.path, .any_of = {first, second}}));
    };
    if (name == "if") {
      if (!parent.contains("then") && !parent.contains("else")) return true;
      const auto outcome = [&](const char* branch, Schema premise) {
        if (const Json* source = Child(keyword.parent, branch)) {
          premise.all_of.push_back(At(*source, schema.path + "/" + branch));
        }
        return &Add(std::move(premise));
      };
      const Schema* test = At(value, path);
      const Schema* unmet = outcome("else", {.path = schema.path, .excluded = {test}});
      either(unmet, outcome("then", {.path = schema.path, .all_of = {test}}));
      return true;
    }
    if (name != "dependencies" && name != "dependentRequired" && name != "dependentSchemas") {
      return false;
    }
    Require(value.is_object(), "an object");
    for (const auto& [key, dependent] : value.get_ref<const Json::object_t&>()) {
      Schema& met = Add({.path = schema.path, .types = kObject});
      if (dependent.is_array()) {
        for (const Json& needed : dependent) met.required.push_back(Text(needed));
      } else {
        met.all_of.push_back(At(dependent, fmt::format("{}/{}", path, key)));
      }
      either(&met, &Add(LackingKey(key, schema.path)));
    }
    return true;
  }

  void Restrict(const std::vector<const Json*>& values, Schema& schema) {
    std::vector<const Json*> kept;
    std::set<std::string> canonical;
    for (const Json* value : values) {
      Require(!MayBeRounded(*value), "without numbers beyond 64 bits");
      std::string text = CanonicalText(*value);
      effort_.Spend(text.size());
      if (schema.values && !schema.canonical_values.contains(text)) continue;
      if (canonical.insert(std::move(text)).second) kept.push_back(value);
    }
    schema.values = std::move(kept);
    schema.canonical_values = std::move(canonical);
  }

  bool ReadNumeric(const Keyword& keyword, Schema& schema) {
    const auto& [name, value, parent, path] = keyword;
    const auto add = [&](bool lower, bool exclusive) {
      // A bound that may have been rounded is moved inwards, where it says more than the schema.
      Schema& into = MayBeRounded(keyword.value) ? Precaution(schema) : schema;
      into.bounds.push_back(ReadBound(keyword.value, lower, exclusive));
    };
    if (name == "minimum" || name == "maximum") {
      // SchemaDraft 4 marks an exclusive bound with a boolean beside it.
      const bool lower = name == "minimum";
      const Json* exclusive = Child(parent, lower ? "exclusiveMinimum" : "exclusiveMaximum");
      add(lower, exclusive != nullptr && *exclusive == true);
    } else if (name == "exclusiveMinimum" || name == "exclusiveMaximum") {
      if (!value.is_boolean()) add(name == "exclusiveMinimum", true);
    } else if (name == "multipleOf") {
      schema.divisor = ReadDivisor(value);
    } else {
      return false;
    }
    return true;
  }

  bool ReadTextual(const Keyword& keyword, Schema& schema) {
    const auto& [name, value, parent, path] = keyword;
    if (name == "pattern") {
      schema.pattern = ReadPattern(Text(value));
    } else if (name == "format") {
      if (value.is_string()) schema.format = FormatAutomaton(Text(value));
    } else {
      return ReadCount(keyword, "Length", schema.length);
    }
    return true;
  }

  bool ReadArray(const Keyword& keyword, Schema& schema) {
    const auto& [name, value, parent, path] = keyword;
    if (name == "prefixItems" || (name == "items" && value.is_array())) {
      Require(schema.prefix_items.empty(), "the only list of items");
      schema.prefix_items = List(value, path);
    } else if (name == "items") {
      schema.other_items = At(value, path);
    } else if (name == "additionalItems") {
      const Json* items = Child(parent, "items");
      if (items != nullptr && items->is_array()) schema.other_items = At(value, path);
    } else if (name == "uniqueItems") {
      Require(value.is_boolean(), "a boolean");
      schema.unique_items = value == true;
    } else {
      return ReadCount(keyword, "Items", schema.item_count);
    }
    return true;
  }

  bool ReadObject(const Keyword& keyword, Schema& schema) {
    const auto& [name, value, parent, path] = keyword;
    if (name == "properties" || name == "patternProperties") {
      Require(value.is_object(), "an object");
      schema.lists_properties = true;
      for (const auto& [key, source] : value.get_ref<const Json::object_t&>()) {
        const Schema* member = At(source, fmt::format("{}/{}", path, key));
        if (name == "properties") {
          schema.property_order.push_back(key);
          schema.properties[key] = member;
        } else {
          schema.pattern_properties.emplace_back(ReadPattern(key), member);
        }
      }
    } else if (name == "additionalProperties") {
      schema.other_properties = At(value, path);
    } else if (name == "propertyNames") {
      schema.property_names = At(value, path);
    } else if (name == "required") {
      Require(value.is_array(), "an array of names");
      for (const Json& key : value) schema.required.push_back(Text(key));
    } else {
      return ReadCount(keyword, "Properties", schema.property_count);
    }
    return true;
  }

  static bool ReadCount(const Keyword& keyword, const std::string& of, CountRange& count) {
    if (keyword.name == "min" + of) {
      count.min = Size(keyword.value);
      Require(count.min <= kMaxShortestText, fmt::format("at most {}", kMaxShortestText));
    } else if (keyword.name == "max" + of) {
      count.max = Size(keyword.value);
    } else {
      return false;
    }
    return true;
  }

  // The longest chain of schemas that apply to the same value as `schema`. A cycle has no end.
  int Height(const Schema& schema, int depth) {
    const auto known = heights_.find(&schema);
    int height = known == heights_.end() ? 0 : known->second;
    if (depth + height > kMaxNesting) {
      if (!options_.skips_faults) {
        throw Error(
            "At {}, '$ref' and keywords such as 'anyOf' form a cycle or a chain of over {}.",
            schema.path, kMaxNesting);
      }
      *writable_.at(&schema) = {.path = schema.path, .types = kString};
      return heights_[&schema] = 0;
    }
    if (known != heights_.end()) return height;
    // This is a copy, since a deeper call may cut the chain at this very schema.
    std::vector<const Schema*> parts;
    for (const auto* list :
         {&schema.all_of, &schema.any_of, &schema.one_of, &schema.excluded, &schema.conditions}) {
      parts.insert(parts.end(), list->begin(), list->end());
    }
    if (schema.precaution != nullptr) parts.push_back(schema.precaution);
    effort_.Spend(parts.size());
    for (const Schema* part : parts) height = std::max(height, 1 + Height(*part, depth + 1));
    return heights_[&schema] = height;
  }

  const Json& document_;
  const SchemaOptions options_;
  Effort& effort_;
  Effort pattern_effort_{4'000'000};
  SchemaIndex index_;
  std::deque<Schema> schemas_;
  std::deque<const Json*> unread_;
  std::map<const Json*, Schema*> by_source_;
  std::map<const Schema*, Schema*> writable_;
  std::map<std::string, std::shared_ptr<const Pattern>> patterns_;
  std::map<const Schema*, int> heights_;
};

}  // namespace

const Schema& NoValue() {
  static const Schema schema{.types = 0};
  return schema;
}

Schema LackingKey(const std::string& key, std::string path) {
  return {.path = std::move(path),
          .property_order = {key},
          .properties = {{key, &NoValue()}},
          .only_lacks_key = true};
}

std::deque<Schema> ReadSchemas(const Json& document, SchemaOptions options, Effort& effort) {
  return SchemaReader(document, options, effort).Read();
}

unsigned TypeOf(const Json& value) {
  if (value.is_number()) return ToDecimal(value).fraction.empty() ? kInteger : kFraction;
  if (value.is_structured()) return value.is_array() ? kArray : kObject;
  return value.is_string() ? kString : value.is_null() ? kNull : kBoolean;
}

Decimal ToDecimal(const Json& number) {
  if (!number.is_number_float()) return Decimal::Parse(DumpJson(number));
  std::array<char, 400> text;
  char* const end =
      std::to_chars(text.begin(), text.end(), number.get<double>(), std::chars_format::fixed).ptr;
  return Decimal::Parse({text.data(), end});
}

std::string CanonicalText(const Json& value) {
  if (value.is_number()) return ToDecimal(value).Text();
  if (!value.is_structured()) return DumpJson(value);
  std::vector<std::string> parts;
  for (auto part = value.begin(); part != value.end(); ++part) {
    parts.push_back((value.is_object() ? DumpJson(part.key()) : "") + CanonicalText(*part));
  }
  if (value.is_object()) std::ranges::sort(parts);
  std::string text = value.is_object() ? "{" : "[";
  for (const std::string& part : parts) text += part + ",";
  return text + ")";
}

}  // namespace lockstep::grammar
