#include "protocol/requests/constraint_fields.h"

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

using Kind = Constraint::Kind;

struct Spelling {
  Kind kind;
  const char* member;  // Of `structured_outputs`.
  const char* older;   // At the top level.
};

constexpr std::array<Spelling, 5> kSpellings{{
    {Kind::kJsonSchema, "json", "guided_json"},
    {Kind::kRegex, "regex", "guided_regex"},
    {Kind::kChoice, "choice", "guided_choice"},
    {Kind::kEbnf, "grammar", "guided_grammar"},
    {Kind::kStructuralTag, "structural_tag", "structural_tag"},
}};

Constraint Read(Kind kind, const Field& value) {
  Constraint constraint{.kind = kind, .field = value.name()};
  if (kind == Kind::kChoice) {
    for (const Field& item : value.Items(limit::kListItems)) {
      constraint.choices.emplace_back(item.RequiredString());
    }
    if (constraint.choices.empty()) value.Refuse("must not be empty.");
  } else if (value.is_string() || kind == Kind::kRegex || kind == Kind::kEbnf) {
    constraint.text = *value.String();
  } else {
    constraint.text = value.Dump();
  }
  return constraint;
}

std::optional<Constraint> ReadResponseFormat(const Field& format) {
  if (!format) return std::nullopt;
  const std::string& type = format["type"].RequiredString();
  if (type == "text") return std::nullopt;
  if (type == "structural_tag") return Read(Kind::kStructuralTag, format);
  if (type == "json_object") return Constraint{.kind = Kind::kJsonObject, .field = format.name()};
  if (type == "json_schema") {
    return Read(Kind::kJsonSchema, format["json_schema"]["schema"].Required());
  }
  format["type"].Refuse("must be text, json_object, json_schema or structural_tag, not {}.",
                        Quote(type));
}

std::optional<Constraint> ReadFlatFormat(const Field& format) {
  if (!format) return std::nullopt;
  const std::string& type = format["type"].RequiredString();
  if (type == "text") return std::nullopt;
  if (type == "json_object") return Constraint{.kind = Kind::kJsonObject, .field = format.name()};
  if (type == "json_schema") return Read(Kind::kJsonSchema, format["schema"].Required());
  format["type"].Refuse("must be text, json_object or json_schema, not {}.", Quote(type));
}

// Reads vLLM's fields, which every API takes. `found` is the constraint in the API's own field.
std::optional<Constraint> AddStructuredOutputs(std::optional<Constraint> found, const Field& body,
                                               const DialectOptions& options) {
  if (found) found->answer_only = found->kind != Kind::kStructuralTag;
  const auto add = [&](const Field& value, Constraint constraint) {
    if (found) value.Refuse("is a second constraint, after one in `{}`. Give one.", found->field);
    found = std::move(constraint);
  };
  const Field structured = body["structured_outputs"];
  for (const auto& [kind, member, older] : kSpellings) {
    if (const Field value = structured[member]) add(value, Read(kind, value));
    if (const Field value = body[older]) add(value, Read(kind, value));
  }
  if (const Field value = structured["json_object"]; value.Bool().value_or(false)) {
    add(value, {.kind = Kind::kJsonObject, .field = "structured_outputs"});
  }
  if (!found && structured) {
    structured.Refuse("needs one of json, regex, choice, grammar, json_object or structural_tag.");
  }
  const std::string_view older_pattern = body["guided_whitespace_pattern"].String().value_or("");
  if (!found) return std::nullopt;

  found->any_whitespace = !options.disable_any_whitespace &&
                          !structured["disable_any_whitespace"].Bool().value_or(false);
  found->closes_objects = options.disable_additional_properties ||
                          structured["disable_additional_properties"].Bool().value_or(false);
  found->whitespace_pattern = structured["whitespace_pattern"].String().value_or(older_pattern);
  return found;
}

}  // namespace

std::optional<Constraint> ReadConstraint(const Field& body, const DialectOptions& options) {
  return AddStructuredOutputs(ReadResponseFormat(body["response_format"]), body, options);
}

std::optional<Constraint> ReadConstraint(const Field& body, const Field& format,
                                         const DialectOptions& options) {
  return AddStructuredOutputs(ReadFlatFormat(format), body, options);
}

}  // namespace lockstep
