#include "protocol/dialects/harmony_tools.h"

#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "protocol/requests/request_limits.h"
#include "text/jinja/budget.h"

namespace lockstep {
namespace {

// Each of these returns a schema's keyword, and treats one of the wrong type as absent.
const Json* Keyword(const Json& schema, const char* name) {
  const auto found = schema.find(name);
  return found == schema.end() ? nullptr : &*found;
}

const Json* ListKeyword(const Json& schema, const char* name) {
  const Json* value = Keyword(schema, name);
  return value != nullptr && value->is_array() ? value : nullptr;
}

std::optional<std::string_view> TextKeyword(const Json& schema, const char* name) {
  const Json* value = Keyword(schema, name);
  if (value == nullptr || !value->is_string()) return std::nullopt;
  return value->get_ref<const std::string&>();
}

std::vector<std::string_view> TextsKeyword(const Json& schema, const char* name) {
  std::vector<std::string_view> texts;
  const Json* list = ListKeyword(schema, name);
  if (list == nullptr) return texts;
  for (const Json& item : *list) {
    if (item.is_string()) texts.emplace_back(item.get_ref<const std::string&>());
  }
  return texts;
}

// The renderer is written in Rust, which chooses between the notations at other sizes than
// DumpJson, and does not pad exponents.
std::string RustFloat(double number) {
  const bool fixed = number == 0 || (std::abs(number) >= 1e-5 && std::abs(number) < 1e16);
  std::array<char, 32> digits{};
  const auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  std::string text(digits.data(),
                   std::to_chars(digits.data(), digits.data() + digits.size(), number, format).ptr);
  if (const std::size_t padded = text.find("e-0"); padded != std::string::npos) {
    text.erase(padded + 2, 1);
  }
  return fixed && text.find('.') == std::string::npos ? text + ".0" : text;
}

class NamespaceWriter {
 public:
  std::string Write(const Field& tools) && {
    Put("namespace functions {\n\n");
    for (const Field& tool : tools.Items(limit::kListItems)) Function(tool["function"]);
    Put("} // namespace functions");
    return std::move(out_);
  }

 private:
  // Indentation makes a nested schema's text many times longer than the schema.
  template <typename... Texts>
  void Put(const Texts&... texts) {
    (out_.append(texts), ...);
    if (out_.size() <= jinja::kMaxStringBytes) return;
    throw RequestError("tools", "`tools` would take more than {} MiB of the prompt. Send fewer.",
                       jinja::kMaxStringBytes >> 20);
  }

  void Function(const Field& function) {
    for (std::string_view rest = function["description"].String().value_or(""); !rest.empty();) {
      std::string_view line = rest.substr(0, rest.find('\n'));
      const bool is_ended = line.size() < rest.size();
      rest.remove_prefix(line.size() + (is_ended ? 1 : 0));
      if (is_ended && line.ends_with('\r')) line.remove_suffix(1);
      Put("// ", line, "\n");
    }
    Put("type ", function["name"].RequiredString(), " = (");
    if (const Field parameters = function["parameters"]) {
      if (!parameters.is_object()) parameters.Refuse("must be an object.");
      Put("_: ");
      Type(parameters.json(), "");
    }
    Put(") => any;\n\n");
  }

  void Type(const Json& schema, const std::string& indent) {
    if (const Json* variants = ListKeyword(schema, "oneOf")) {
      for (const Json& variant : *variants) {
        Put("\n");
        Variant(variant, indent, TextKeyword(variant, "description"), /*of_property=*/false);
      }
      return;
    }
    if (const auto names = TextsKeyword(schema, "type"); !names.empty()) {
      for (std::string_view separator; const std::string_view name : names) {
        Put(std::exchange(separator, " | "), name == "integer" ? "number" : name);
      }
      return;
    }
    const std::string_view name = TextKeyword(schema, "type").value_or("");
    if (name == "object") return Object(schema, indent);
    if (name == "array") return Array(schema, indent);
    if (name == "string") return String(schema);
    if (name == "number" || name == "integer") return Put("number");
    Put(name == "boolean" ? name : "any");
  }

  void String(const Json& schema) {
    const std::vector<std::string_view> values = TextsKeyword(schema, "enum");
    if (values.empty()) Put("string");
    for (std::string_view separator; const std::string_view value : values) {
      Put(std::exchange(separator, " | "), "\"", value, "\"");
    }
  }

  void Array(const Json& schema, const std::string& indent) {
    const Json* items = Keyword(schema, "items");
    if (items == nullptr) return Put("Array<any>");
    Type(*items, indent);
    Put("[]");
  }

  void Object(const Json& schema, const std::string& indent) {
    Comment(TextKeyword(schema, "description"), indent);
    Put("{\n");
    const std::vector<std::string_view> listed = TextsKeyword(schema, "required");
    const std::set<std::string_view> required(listed.begin(), listed.end());
    if (const Json* all = Keyword(schema, "properties"); all != nullptr && all->is_object()) {
      for (const auto& [name, property] : all->get_ref<const Json::object_t&>()) {
        Annotations(property, indent);
        const std::string label = name + (required.contains(name) ? ":" : "?:");
        const Json* variants = ListKeyword(property, "oneOf");
        variants != nullptr ? UnionProperty(label, property, *variants, indent)
                            : PlainProperty(label, property, indent);
      }
    }
    Put(indent, "}");
  }

  void Annotations(const Json& property, const std::string& indent) {
    if (const auto title = TextKeyword(property, "title")) {
      Put(indent, "// ", *title, "\n", indent, "//\n");
    }
    if (!property.contains("oneOf")) Comment(TextKeyword(property, "description"), indent);
    if (const Json* all = ListKeyword(property, "examples"); all != nullptr && !all->empty()) {
      Comment("Examples:", indent);
    }
    for (const std::string_view example : TextsKeyword(property, "examples")) {
      Put(indent, "// - \"", example, "\"\n");
    }
  }

  void PlainProperty(std::string_view label, const Json& property, const std::string& indent) {
    Put(indent, label, " ");
    NullableType(property, indent + "    ");
    Put(",");
    if (property.contains("default") && !property.contains("oneOf")) {
      Put(" // ");
      Default(property, /*of_property=*/true);
    }
    Put("\n");
  }

  // A variant never repeats the property's description, and the first has none if that is shown.
  void UnionProperty(std::string_view label, const Json& property, const Json& variants,
                     const std::string& indent) {
    const auto description = TextKeyword(property, "description");
    if (variants.empty() || TextKeyword(variants.front(), "description") != description) {
      Comment(description, indent);
    }
    if (property.contains("default")) {
      Put(indent, "// ");
      Default(property, /*of_property=*/true);
      Put("\n");
    }
    Put(indent, label, "\n");
    for (const Json& variant : variants) {
      auto own = TextKeyword(variant, "description");
      if (own == description || (description && &variant == &variants.front())) own.reset();
      Variant(variant, indent, own, /*of_property=*/true);
      Put("\n");
    }
    Put(indent, ",\n");
  }

  void Variant(const Json& variant, const std::string& indent,
               std::optional<std::string_view> description, bool of_property) {
    Put(indent, " | ");
    NullableType(variant, indent + "   ");
    if (description) Put(" // ", *description);
    if (!variant.contains("default")) return;
    Put(description ? " " : " // ");
    Default(variant, of_property);
  }

  void NullableType(const Json& schema, const std::string& indent) {
    const std::size_t start = out_.size();
    Type(schema, indent);
    const Json* nullable = Keyword(schema, "nullable");
    if (nullable == nullptr || *nullable != true) return;
    if (out_.find("null", start) == std::string::npos) Put(" | null");
  }

  // A string is not escaped, and has no quotes if it is a property's choice from an enum.
  void Default(const Json& schema, bool of_property) {
    Put("default: ");
    const auto text = TextKeyword(schema, "default");
    const Json* choices = ListKeyword(schema, "enum");
    if (text && (choices == nullptr || choices->empty())) return Put("\"", *text, "\"");
    text&& of_property ? Put(*text) : Literal(schema["default"]);
  }

  void Literal(const Json& value) {
    if (value.is_number_float()) return Put(RustFloat(value.get<double>()));
    if (!value.is_structured()) return Put(DumpJson(value));
    Put(value.is_array() ? "[" : "{");
    for (auto item = value.begin(); item != value.end(); ++item) {
      if (item != value.begin()) Put(",");
      if (value.is_object()) Put(DumpJson(item.key()), ":");
      Literal(*item);
    }
    Put(value.is_array() ? "]" : "}");
  }

  void Comment(std::optional<std::string_view> text, const std::string& indent) {
    if (text) Put(indent, "// ", *text, "\n");
  }

  std::string out_;
};

}  // namespace

std::string HarmonyNamespace(const Field& tools) { return NamespaceWriter().Write(tools); }

}  // namespace lockstep
