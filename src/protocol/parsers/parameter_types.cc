#include "protocol/parsers/parameter_types.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/json.h"
#include "protocol/parsers/json_text.h"

namespace lockstep {
namespace {

constexpr ParameterType kAnyType{true, true, true, true, true, true};

const Json* Member(const Json& schema, const char* key) {
  const auto found = schema.find(key);
  return found == schema.end() ? nullptr : &*found;
}

void AddNamed(std::string_view name, ParameterType& type) {
  type.null |= name == "null";
  type.boolean |= name == "boolean";
  type.integer |= name == "integer" || name == "number";
  type.number |= name == "number";
  type.array |= name == "array";
  type.object |= name == "object";
}

// Reads the types in one tool's schema, following references to its definitions.
class TypeReader {
 public:
  explicit TypeReader(const Json& root) {
    for (const char* section : {"$defs", "definitions"}) {
      const Json* definitions = Member(root, section);
      if (definitions == nullptr || !definitions->is_object()) continue;
      for (const auto& [name, schema] : definitions->get_ref<const Json::object_t&>()) {
        definitions_[std::string("#/") + section + "/" + name].schema = &schema;
      }
    }
  }

  // The schema that `schema` refers to, or else itself.
  const Json& Follow(const Json& schema) {
    const Definition* definition = Target(schema);
    return definition == nullptr ? schema : *definition->schema;
  }
  const Json& Follow(Json&&) = delete;

  ParameterType Read(const Json& schema, int depth = 0) {
    if (!schema.is_object() || depth == kMaxJsonDepth) return kAnyType;
    ParameterType type;
    if (const Json* value = Member(schema, "const")) {
      AddNamed(value->type_name(), type);
    } else if (const Json* values = Member(schema, "enum")) {
      for (const Json& item : *values) AddNamed(item.type_name(), type);
    } else if (const Json* names = Member(schema, "type")) {
      for (const Json& name : *names) {
        if (name.is_string()) AddNamed(name.get_ref<const std::string&>(), type);
      }
    } else if (Definition* definition = Target(schema)) {
      // Each is read once, which also ends a cycle.
      if (!std::exchange(definition->read, true)) {
        definition->type = Read(*definition->schema, depth + 1);
      }
      return definition->type;
    } else {
      return ReadBranches(schema, depth);
    }
    return type;
  }

 private:
  struct Definition {
    const Json* schema = nullptr;
    bool read = false;
    ParameterType type;
  };

  Definition* Target(const Json& schema) {
    const Json* reference = Member(schema, "$ref");
    if (reference == nullptr || !reference->is_string()) return nullptr;
    const auto found = definitions_.find(reference->get_ref<const std::string&>());
    return found == definitions_.end() ? nullptr : &found->second;
  }

  ParameterType ReadBranches(const Json& schema, int depth) {
    for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
      const Json* branches = Member(schema, keyword);
      if (branches == nullptr) continue;
      ParameterType all;
      for (const Json& branch : *branches) {
        const ParameterType one = Read(branch, depth + 1);
        all = {all.null || one.null,     all.boolean || one.boolean, all.integer || one.integer,
               all.number || one.number, all.array || one.array,     all.object || one.object};
      }
      return all;
    }
    return kAnyType;
  }

  std::unordered_map<std::string, Definition> definitions_;
};

}  // namespace

std::string ParameterType::ToJson(std::string_view text) const {
  std::string_view word = text.substr(0, text.find_last_not_of(kBlanks) + 1);
  word.remove_prefix(std::min(word.find_first_not_of(kBlanks), word.size()));
  if (null && (word == "null" || word == "None")) return "null";
  if (boolean && (word == "true" || word == "True")) return "true";
  if (boolean && (word == "false" || word == "False")) return "false";
  const bool numeric = word.find_first_of("-0123456789") == 0;
  const bool whole = word.find_first_of(".eE") == std::string_view::npos;
  const bool allowed = (numeric && (number || (integer && whole))) ||
                       (array && word.starts_with('[')) || (object && word.starts_with('{'));
  return allowed && IsJson(word) ? std::string(word) : '"' + EscapeJson(text) + '"';
}

void ParameterTypes::Add(std::string_view function, const Json& schema) {
  TypeReader reader(schema);
  const Json& object = reader.Follow(schema);
  Function& types = functions_[std::string(function)];
  const Json* additional = Member(object, "additionalProperties");
  if (additional != nullptr && additional->is_object()) types.additional = reader.Read(*additional);
  const Json* properties = Member(object, "properties");
  if (properties == nullptr || !properties->is_object()) return;
  for (const auto& [name, property] : properties->get_ref<const Json::object_t&>()) {
    types.declared[name] = reader.Read(property);
  }
}

ParameterType ParameterTypes::Find(std::string_view function, std::string_view parameter) const {
  const auto types = functions_.find(function);
  if (types == functions_.end()) return {};
  const auto found = types->second.declared.find(parameter);
  return found == types->second.declared.end() ? types->second.additional : found->second;
}

}  // namespace lockstep
