#include "grammar/schema_validator.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/json.h"
#include "grammar/regex.h"

namespace lockstep::grammar {

const Automaton& SchemaValidator::Strings(const Pattern& pattern, Certainty certainty) {
  if (certainty == Certainty::kSurely || !pattern.source) return pattern.strings;
  if (!possible_strings_.contains(&pattern)) {
    possible_strings_.emplace(&pattern, PatternAutomaton(*pattern.source, certainty, effort_));
  }
  return possible_strings_.at(&pattern);
}

Conjunction SchemaValidator::MemberSchemas(const Conjunction& schemas, const std::string& key,
                                           Certainty certainty) {
  Conjunction member;
  const auto add = [&](const Schema* schema) {
    if (std::ranges::count(member, schema) == 0) member.push_back(schema);
  };
  for (const Schema* schema : schemas) {
    effort_.Spend(member.size() + (1 + schema->pattern_properties.size()) * (4 + key.size() / 4));
    const auto named = schema->properties.find(key);
    bool described = named != schema->properties.end();
    if (described) add(named->second);
    for (const auto& [pattern, matched] : schema->pattern_properties) {
      // To be sure of a member, it must satisfy each schema that possibly applies to it.
      if (Strings(*pattern, Opposite(certainty)).Matches(key)) add(matched);
      described = described || Strings(*pattern, certainty).Matches(key);
    }
    if (!described && schema->other_properties != nullptr) add(schema->other_properties);
  }
  return member;
}

bool SchemaValidator::Admits(const Conjunction& schemas, const Json& value, Certainty certainty) {
  return std::ranges::all_of(
      schemas, [&](const Schema* schema) { return Admits(*schema, value, certainty); });
}

bool SchemaValidator::Admits(const Schema& schema, const Json& value, Certainty certainty) {
  const auto any_admits = [&](const Conjunction& list, Certainty how) {
    return std::ranges::any_of(list, [&](const Schema* one) { return Admits(*one, value, how); });
  };
  return OwnKeywordsAdmit(schema, value, certainty) && Admits(schema.all_of, value, certainty) &&
         Admits(schema.conditions, value, certainty) &&
         (schema.any_of.empty() || any_admits(schema.any_of, certainty)) &&
         (schema.one_of.empty() || OneBranchAdmits(schema.one_of, value, certainty)) &&
         !any_admits(schema.excluded, Opposite(certainty)) &&
         (schema.precaution == nullptr || certainty == Certainty::kPossibly ||
          Admits(*schema.precaution, value, certainty));
}

bool SchemaValidator::OneBranchAdmits(const Conjunction& branches, const Json& value,
                                      Certainty certainty) {
  int possible = 0;
  int sure = 0;
  for (const Schema* branch : branches) {
    if (!Admits(*branch, value, Certainty::kPossibly)) continue;
    ++possible;
    sure += static_cast<int>(Admits(*branch, value, Certainty::kSurely));
  }
  return certainty == Certainty::kSurely ? sure == 1 && possible == 1 : sure <= 1 && possible >= 1;
}

bool SchemaValidator::OwnKeywordsAdmit(const Schema& schema, const Json& value,
                                       Certainty certainty) {
  effort_.Spend(8);
  if ((schema.types & TypeOf(value)) == 0) return false;
  if (schema.values) {
    const std::string text = CanonicalText(value);
    effort_.Spend(text.size());
    if (!schema.canonical_values.contains(text)) return false;
  }
  if (value.is_number()) {
    const Decimal number = ToDecimal(value);
    return (!schema.divisor || number.Fits(*schema.divisor)) &&
           std::ranges::all_of(schema.bounds, [&](const Bound& bound) {
             return bound.Allows(Compare(number, bound.value));
           });
  }
  if (value.is_string()) {
    if (schema.length == CountRange{} && schema.pattern == nullptr) return true;
    const auto& text = value.get_ref<const std::string&>();
    effort_.Spend(text.size());
    return schema.length.Has(Characters(text).size()) &&
           (schema.pattern == nullptr || Strings(*schema.pattern, certainty).Matches(text));
  }
  if (value.is_array()) return ArrayAdmitted(schema, value, certainty);
  return !value.is_object() || ObjectAdmitted(schema, value, certainty);
}

bool SchemaValidator::ArrayAdmitted(const Schema& schema, const Json& array, Certainty certainty) {
  effort_.Spend(array.size());
  std::set<std::string> seen;
  for (std::size_t index = 0; index < array.size(); ++index) {
    if (!Admits(ItemSchemas({&schema}, index), array[index], certainty)) return false;
    if (!schema.unique_items) continue;
    std::string text = CanonicalText(array[index]);
    effort_.Spend(8 + text.size());
    if (!seen.insert(std::move(text)).second) return false;
  }
  return schema.item_count.Has(array.size());
}

bool SchemaValidator::ObjectAdmitted(const Schema& schema, const Json& object,
                                     Certainty certainty) {
  for (const auto& [key, member] : object.get_ref<const Json::object_t&>()) {
    if (!Admits(MemberSchemas({&schema}, key, certainty), member, certainty)) return false;
    if (schema.property_names != nullptr && !Admits(*schema.property_names, Json(key), certainty))
      return false;
  }
  effort_.Spend(schema.required.size() * object.size());
  return schema.property_count.Has(object.size()) &&
         std::ranges::all_of(schema.required,
                             [&](const std::string& key) { return object.contains(key); });
}

}  // namespace lockstep::grammar
