#include "grammar/object_plan.h"

#include <set>
#include <utility>

#include "base/json.h"
#include "grammar/schema_strings.h"

namespace lockstep::grammar {
namespace {

// The keys that satisfy `names`, in sets that may overlap.
std::vector<Automaton> KeySets(const Conjunction& names, SchemaLogic& logic, Effort& effort) {
  std::vector<Automaton> sets;
  for (const auto& [each, values] : logic.Cases(names)) {
    if (values) {
      std::vector<std::string> keys;
      for (const Json* value : *values) {
        if (value->is_string()) keys.push_back(value->get<std::string>());
      }
      sets.push_back(Automaton::OfStrings(keys, effort));
    } else if ((CommonTypes(each) & kString) != 0) {
      sets.push_back(StringAutomaton(each, logic.breadth(), effort));
    }
  }
  return sets;
}

// Keys that the same patterns match.
struct Group {
  ObjectPlan::Other members;
  bool matched_here = false;  // A pattern of the current schema matches them.
  bool matched = false;
};

// A key that only some validators match with the pattern stays in no group.
void Split(std::vector<Group>& groups, const Pattern& pattern, const Schema* value,
           SchemaValidator& validator, Effort& effort) {
  std::vector<Group> parts;
  for (Group& group : groups) {
    effort.Spend(100 + group.members.value.size());
    Group inside{
        {group.members.keys.Intersect(pattern.strings, effort), group.members.value}, true, true};
    inside.members.value.push_back(value);
    group.members.keys =
        group.members.keys.Without(validator.Strings(pattern, Certainty::kPossibly), effort);
    if (!inside.members.keys.empty()) parts.push_back(std::move(inside));
    if (!group.members.keys.empty()) parts.push_back(std::move(group));
  }
  groups = std::move(parts);
}

std::vector<ObjectPlan::Other> OtherMembers(const Conjunction& schemas, std::vector<Group> groups,
                                            bool open, SchemaValidator& validator, Effort& effort) {
  for (const Schema* schema : schemas) {
    for (const auto& [pattern, value] : schema->pattern_properties)
      Split(groups, *pattern, value, validator, effort);
    effort.Spend(groups.size());
    for (Group& group : groups) {
      if (!std::exchange(group.matched_here, false) && schema->other_properties != nullptr) {
        group.members.value.push_back(schema->other_properties);
      }
    }
  }
  std::vector<ObjectPlan::Other> others;
  for (Group& group : groups) {
    if ((open || group.matched) && CommonTypes(group.members.value) != 0)
      others.push_back(std::move(group.members));
  }
  return others;
}

}  // namespace

ObjectPlan PlanObject(const Conjunction& schemas, SchemaLogic& logic, Effort& effort) {
  ObjectPlan plan{.count = CommonCount(schemas, &Schema::property_count)};
  Conjunction names;
  const std::vector<std::string> keys = NamedKeys(schemas, effort);
  std::set<std::string> required;
  bool listed = false;
  bool patterned = false;
  bool invited = false;
  for (const Schema* schema : schemas) {
    if (schema->property_names != nullptr) names.push_back(schema->property_names);
    listed = listed || schema->lists_properties;
    patterned = patterned || !schema->pattern_properties.empty();
    invited =
        invited || (schema->other_properties != nullptr && schema->other_properties->types != 0);
    required.insert(schema->required.begin(), schema->required.end());
  }
  SchemaValidator& validator = logic.validator();
  for (const std::string& key : keys) {
    plan.named.push_back({key, validator.MemberSchemas(schemas, key, Certainty::kSurely),
                          required.contains(key),
                          validator.Admits(names, Json(key), Certainty::kSurely)});
  }

  // A grammar cannot keep a key from being repeated, so unlisted keys count as one at most.
  if (plan.count.min > std::ssize(keys) + 1) {
    throw Error(
        "The keyword 'minProperties' at {}: It may exceed the number of named properties by 1 at "
        "most.",
        schemas[0]->path);
  }
  const bool open = !listed || invited || plan.count.min > std::ssize(keys);
  if (open || patterned) {
    const Automaton taken = Automaton::OfStrings(keys, effort);
    std::vector<Group> groups;
    for (const Automaton& set : KeySets(names, logic, effort))
      groups.push_back({{set.Without(taken, effort)}});
    plan.others = OtherMembers(schemas, std::move(groups), open, validator, effort);
  }
  return plan;
}

}  // namespace lockstep::grammar
