#include "grammar/schema.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string_view>

#include "base/json.h"
#include "grammar/formats.h"
#include "grammar/regex.h"

namespace lockstep::grammar {
namespace {

constexpr int kMaxDivisor = 1000;
// The parser rounds an integer beyond 64 bits to a double.
constexpr double kRounded = 0x1p63;

const std::set<std::string_view> kAnnotations = {
    "$anchor", "$comment", "$defs", "$schema", "contentEncoding", "contentMediaType",
    "contentSchema", "default", "definitions", "deprecated", "description", "examples", "readOnly",
    "title", "writeOnly",
    // These come from OpenAPI and from editors.
    "enumDescriptions", "enumNames", "example", "externalDocs", "markdownDescription", "nullable",
    "propertyOrdering", "xml"};

// Pydantic's and OpenAPI's formats that say nothing of a string's text.
const std::set<std::string_view> kFreeFormats = {"binary", "directory-path", "file-path",
                                                 "password", "path"};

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

// The steps of a reference within the document, decoded as a URI and then as a JSON Pointer.
std::vector<std::string> PointerSteps(std::string_view reference) {
  if (reference != "#" && !reference.starts_with("#/")) {
    throw Error("'{}' is not a JSON Pointer into this schema, such as #/$defs/Name.",
                Excerpt(reference));
  }
  std::string pointer;
  for (std::size_t at = 1; at < reference.size(); ++at) {
    const std::string_view hex = reference.substr(at + 1, 2);
    unsigned char byte = 0;
    const bool encoded = reference[at] == '%' && hex.size() == 2 &&
                         std::from_chars(hex.begin(), hex.end(), byte, 16).ptr == hex.end();
    pointer += encoded ? static_cast<char>(byte) : reference[at];
    if (encoded) at += 2;
  }
  std::vector<std::string> steps;
  for (std::size_t at = 0; at < pointer.size(); ++at) {
    if (pointer[at] == '/') {
      steps.emplace_back();
    } else if (pointer[at] == '~' && (pointer[at + 1] == '0' || pointer[at + 1] == '1')) {
      steps.back() += pointer[++at] == '0' ? '~' : '/';
    } else {
      steps.back() += pointer[at];
    }
  }
  return steps;
}

const Json* Child(const Json& parent, const std::string& step) {
  if (parent.is_object()) {
    const auto child = parent.find(step);
    return child == parent.end() ? nullptr : &*child;
  }
  std::size_t index = parent.size();
  std::from_chars(step.data(), step.data() + step.size(), index);
  const bool found = parent.is_array() && index < parent.size() && std::to_string(index) == step;
  return found ? &parent[index] : nullptr;
}

class SchemaReader {
 public:
  SchemaReader(const Json& document, Effort& effort) : document_(document), effort_(effort) {}

  std::deque<Schema> Read() {
    At(document_, "#");
    for (std::size_t next = 0; next < schemas_.size(); ++next)
      Read(*sources_[next], schemas_[next]);
    if (has_reference_ && has_inner_id_) {
      throw Error("A schema that uses '$ref' may have '$id' only at its top.");
    }
    for (const Schema& schema : schemas_) Height(schema, 0);
    return std::move(schemas_);
  }

 private:
  // Only queues the schema, so that no chain of references can deepen the stack.
  const Schema* At(const Json& source, std::string_view path) {
    effort_.Spend(100);
    Schema*& schema = by_source_[&source];
    if (schema == nullptr) {
      schema = &schemas_.emplace_back(Schema{.path = Excerpt(path)});
      sources_.push_back(&source);
    }
    return schema;
  }

  std::vector<const Schema*> List(const Json& list, const std::string& path) {
    Require(list.is_array(), "an array of schemas");
    std::vector<const Schema*> schemas;
    for (const Json& item : list)
      schemas.push_back(At(item, fmt::format("{}/{}", path, schemas.size())));
    return schemas;
  }

  const Schema* Resolve(const std::string& reference) {
    has_reference_ = true;
    const Json* target = &document_;
    for (const std::string& step : PointerSteps(reference)) {
      effort_.Spend(target->size() / 2);
      if (const Json* id = Child(*target, "$id");
          id != nullptr && id->is_string() && target != &document_) {
        has_inner_id_ = true;
      }
      target = Child(*target, step);
      if (target == nullptr) throw Error("'{}' leads nowhere.", Excerpt(reference));
    }
    return At(*target, reference);
  }

  void Read(const Json& source, Schema& schema) {
    if (source.is_boolean()) {
      if (source == false) schema.types = 0;
      return;
    }
    if (!source.is_object())
      throw Error("The schema at {} must be an object or a boolean.", schema.path);
    for (const auto& [keyword, value] : source.get_ref<const Json::object_t&>()) {
      if (kAnnotations.contains(keyword) || keyword.starts_with("x-")) continue;
      const Keyword read{keyword, value, source, schema.path + "/" + keyword};
      try {
        if (!ReadGeneral(read, schema) && !ReadNumeric(read, schema) &&
            !ReadTextual(read, schema) && !ReadArray(read, schema) && !ReadObject(read, schema)) {
          throw Error("It is not supported. Remove it, and check the reply for it instead.");
        }
      } catch (const Error& error) {
        throw Error("The keyword '{}' at {}: {}", Excerpt(keyword), schema.path, error.what());
      }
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
      schema.all_of.push_back(Resolve(Text(value)));
    } else if (name == "$id") {
      has_inner_id_ = has_inner_id_ || &parent != &document_;
    } else if (name == "allOf" || name == "anyOf" || name == "oneOf") {
      auto& list = name == "allOf"   ? schema.all_of
                   : name == "anyOf" ? schema.any_of
                                     : schema.one_of;
      for (const Schema* branch : List(value, path)) list.push_back(branch);
      Require(!value.empty(), "an array of at least one schema");
    } else if (name == "discriminator") {
      // Pydantic needs the tag to pick a branch, yet does not require one that has a default.
      if (const Json* tag = Child(value, "propertyName")) schema.required.push_back(Text(*tag));
    } else {
      return false;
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

  static bool ReadNumeric(const Keyword& keyword, Schema& schema) {
    const auto& [name, value, parent, path] = keyword;
    if (name == "minimum" || name == "maximum") {
      // Draft 4 marks an exclusive bound with a boolean beside it.
      const bool lower = name == "minimum";
      const Json* exclusive = Child(parent, lower ? "exclusiveMinimum" : "exclusiveMaximum");
      schema.bounds.push_back(ReadBound(value, lower, exclusive != nullptr && *exclusive == true));
    } else if (name == "exclusiveMinimum" || name == "exclusiveMaximum") {
      if (!value.is_boolean())
        schema.bounds.push_back(ReadBound(value, name == "exclusiveMinimum", true));
    } else if (name == "multipleOf") {
      Require(value.is_number() && value >= 1 && value <= kMaxDivisor &&
                  ToDecimal(value).fraction.empty(),
              fmt::format("a whole number from 1 to {}", kMaxDivisor));
      schema.divisor = value.get<int>();
    } else {
      return false;
    }
    return true;
  }

  bool ReadTextual(const Keyword& keyword, Schema& schema) {
    const auto& [name, value, parent, path] = keyword;
    if (name == "pattern") {
      schema.pattern = RegexAutomaton(Text(value), Match::kAnywhere, effort_);
    } else if (name == "format") {
      const Json* type = Child(parent, "type");
      const bool for_strings = type == nullptr || (ReadTypes(*type) & kString) != 0;
      if (!for_strings || kFreeFormats.contains(Text(value))) return true;
      schema.format = FormatAutomaton(Text(value));
      if (schema.format == nullptr) {
        throw Error("'{}' is not supported. Use a pattern instead.", Excerpt(Text(value)));
      }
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
    } else {
      return (name == "uniqueItems" && value == false) ||
             ReadCount(keyword, "Items", schema.item_count);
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
          schema.pattern_properties.emplace_back(RegexAutomaton(key, Match::kAnywhere, effort_),
                                                 member);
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
      throw Error("At {}, '$ref', 'allOf', 'anyOf' and 'oneOf' form a cycle or a chain of over {}.",
                  schema.path, kMaxNesting);
    }
    if (known != heights_.end()) return height;
    for (const auto* list : {&schema.all_of, &schema.any_of, &schema.one_of}) {
      for (const Schema* next : *list) height = std::max(height, 1 + Height(*next, depth + 1));
    }
    return heights_[&schema] = height;
  }

  const Json& document_;
  Effort& effort_;
  std::deque<Schema> schemas_;
  std::vector<const Json*> sources_;
  std::map<const Json*, Schema*> by_source_;
  std::map<const Schema*, int> heights_;
  bool has_reference_ = false;
  bool has_inner_id_ = false;  // It would change what the references below it mean.
};

}  // namespace

std::deque<Schema> ReadSchemas(const Json& document, Effort& effort) {
  return SchemaReader(document, effort).Read();
}

Decimal ToDecimal(const Json& number) {
  if (!number.is_number_float()) return Decimal::Parse(DumpJson(number));
  std::array<char, 400> text;
  char* const end =
      std::to_chars(text.begin(), text.end(), number.get<double>(), std::chars_format::fixed).ptr;
  return Decimal::Parse({text.data(), end});
}

std::string CanonicalText(const Json& value) {
  if (value.is_number()) {
    const Decimal number = ToDecimal(value);
    return fmt::format("{}{}.{}", number.negative ? "-" : "", number.whole, number.fraction);
  }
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
