#include "grammar/schema_logic.h"

#include <algorithm>

#include "base/json.h"

namespace lockstep::grammar {
namespace {

constexpr int kProofDepth = 3;

unsigned TypeOf(const Json& value) {
  if (value.is_number()) return ToDecimal(value).fraction.empty() ? kInteger : kFraction;
  if (value.is_structured()) return value.is_array() ? kArray : kObject;
  return value.is_string() ? kString : value.is_null() ? kNull : kBoolean;
}

const Schema* WithValues(const Conjunction& schemas) {
  const auto found = std::ranges::find_if(
      schemas, [](const Schema* schema) { return schema->values.has_value(); });
  return found == schemas.end() ? nullptr : *found;
}

bool BoundsConflict(const Conjunction& schemas, Effort& effort) {
  std::vector<const Bound*> bounds;
  for (const Schema* schema : schemas) {
    for (const Bound& bound : schema->bounds) bounds.push_back(&bound);
  }
  effort.Spend(bounds.size() * bounds.size());
  for (const Bound* low : bounds) {
    for (const Bound* high : bounds) {
      if (!low->lower || high->lower) continue;
      const int order = Compare(low->value, high->value);
      if (order > 0 || (order == 0 && (low->exclusive || high->exclusive))) return true;
    }
  }
  return false;
}

}  // namespace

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

Conjunction SchemaLogic::MemberSchemas(const Conjunction& schemas, const std::string& key) {
  Conjunction member;
  for (const Schema* schema : schemas) {
    effort_.Spend((1 + schema->pattern_properties.size()) * (4 + key.size()));
    const std::size_t before = member.size();
    if (const auto named = schema->properties.find(key); named != schema->properties.end()) {
      member.push_back(named->second);
    }
    for (const auto& [pattern, matched] : schema->pattern_properties) {
      if (pattern.Matches(key)) member.push_back(matched);
    }
    if (member.size() == before && schema->other_properties != nullptr) {
      member.push_back(schema->other_properties);
    }
  }
  return member;
}

std::vector<SchemaLogic::Case> SchemaLogic::Expand(const Conjunction& schemas) {
  // A case's schemas are opened in order, each in three stages: allOf, anyOf and oneOf.
  struct Partial {
    Case so_far;
    std::size_t stage = 0;
  };
  const auto include = [this](Case& into, const Schema* schema) {
    effort_.Spend(1 + into.schemas.size());
    if (std::ranges::count(into.schemas, schema) == 0) into.schemas.push_back(schema);
  };
  std::vector<Partial> pending(1);
  for (const Schema* schema : schemas) include(pending[0].so_far, schema);

  std::vector<Case> cases;
  while (!pending.empty()) {
    Partial partial = std::move(pending.back());
    pending.pop_back();
    effort_.Spend(2);
    if (partial.stage == 3 * partial.so_far.schemas.size()) {
      if (CommonTypes(partial.so_far.schemas) != 0) cases.push_back(std::move(partial.so_far));
      continue;
    }
    const Schema* schema = partial.so_far.schemas[partial.stage / 3];
    const std::size_t stage = partial.stage++ % 3;
    const Conjunction& branches = stage == 0   ? schema->all_of
                                  : stage == 1 ? schema->any_of
                                               : schema->one_of;
    if (stage == 0 || branches.empty()) {
      for (const Schema* part : branches) include(partial.so_far, part);
      pending.push_back(std::move(partial));
      continue;
    }
    for (std::size_t branch = branches.size(); branch-- > 0;) {
      effort_.Spend(20);
      Case& next = pending.emplace_back(partial).so_far;
      include(next, branches[branch]);
      if (stage == 2) next.one_of_branches.emplace_back(schema, branch);
    }
  }
  return cases;
}

std::vector<Conjunction> SchemaLogic::Cases(const Conjunction& schemas) {
  std::vector<Conjunction> cases;
  for (Case& each : Expand(schemas)) {
    if (WithValues(each.schemas) == nullptr) ProveExclusive(each);
    cases.push_back(std::move(each.schemas));
  }
  return cases;
}

void SchemaLogic::ProveExclusive(const Case& taken) {
  for (const auto& [schema, branch] : taken.one_of_branches) {
    for (std::size_t other = 0; other < schema->one_of.size(); ++other) {
      if (other == branch) continue;
      const std::vector<Case> rivals = Expand({schema->one_of[other]});
      const bool exclusive = std::ranges::all_of(rivals, [&](const Case& rival) {
        Conjunction both = taken.schemas;
        both.insert(both.end(), rival.schemas.begin(), rival.schemas.end());
        // The shallow proof is cheap, and finds a discriminator.
        return CaseContradictory(both, 1) || CaseContradictory(both, kProofDepth);
      });
      if (!exclusive) {
        throw Error(
            "The keyword 'oneOf' at {}: A value might match both branch {} and branch {}. Use "
            "anyOf, or require a property whose constant differs between them.",
            schema->path, branch, other);
      }
    }
  }
}

bool SchemaLogic::Contradictory(const Conjunction& schemas, int depth) {
  return std::ranges::all_of(
      Expand(schemas), [&](const Case& each) { return CaseContradictory(each.schemas, depth); });
}

bool SchemaLogic::CaseContradictory(const Conjunction& schemas, int depth) {
  effort_.Spend(schemas.size());
  if (const Schema* listing = WithValues(schemas)) {
    return std::ranges::none_of(*listing->values, [&](const Json* value) {
      return std::ranges::all_of(
          schemas, [&](const Schema* schema) { return OwnKeywordsAdmit(*schema, *value); });
    });
  }

  const unsigned types = CommonTypes(schemas);
  if ((types & (kNull | kBoolean)) != 0) return false;
  if ((types & (kInteger | kFraction)) != 0 && !BoundsConflict(schemas, effort_)) return false;
  if ((types & kString) != 0 && !CommonCount(schemas, &Schema::length).empty()) return false;
  if ((types & kArray) != 0) {
    const CountRange count = CommonCount(schemas, &Schema::item_count);
    const bool no_first =
        depth > 0 && count.min > 0 && Contradictory(ItemSchemas(schemas, 0), depth - 1);
    if (!count.empty() && !no_first) return false;
  }
  if ((types & kObject) == 0 || CommonCount(schemas, &Schema::property_count).empty()) return true;
  return depth > 0 && std::ranges::any_of(schemas, [&](const Schema* schema) {
           return std::ranges::any_of(schema->required, [&](const std::string& key) {
             return Contradictory(MemberSchemas(schemas, key), depth - 1);
           });
         });
}

std::optional<std::vector<const Json*>> SchemaLogic::Values(const Conjunction& schemas) {
  const Schema* listing = WithValues(schemas);
  if (listing == nullptr) return std::nullopt;
  std::vector<const Json*> values = *listing->values;
  std::erase_if(values, [&](const Json* value) { return !Admits(schemas, *value); });
  return values;
}

bool SchemaLogic::Admits(const Conjunction& schemas, const Json& value) {
  return std::ranges::all_of(schemas, [&](const Schema* schema) { return Admits(*schema, value); });
}

bool SchemaLogic::Admits(const Schema& schema, const Json& value) {
  const auto admits = [&](const Schema* branch) { return Admits(*branch, value); };
  return OwnKeywordsAdmit(schema, value) && Admits(schema.all_of, value) &&
         (schema.any_of.empty() || std::ranges::any_of(schema.any_of, admits)) &&
         (schema.one_of.empty() || std::ranges::count_if(schema.one_of, admits) == 1);
}

bool SchemaLogic::OwnKeywordsAdmit(const Schema& schema, const Json& value) {
  effort_.Spend(8);
  if ((schema.types & TypeOf(value)) == 0) return false;
  if (schema.values) {
    const std::string text = CanonicalText(value);
    effort_.Spend(text.size());
    if (!schema.canonical_values.contains(text)) return false;
  }
  if (value.is_number()) {
    const Decimal number = ToDecimal(value);
    return (!schema.divisor || number.IsMultipleOf(*schema.divisor)) &&
           std::ranges::all_of(schema.bounds, [&](const Bound& bound) {
             return bound.Allows(Compare(number, bound.value));
           });
  }
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    effort_.Spend(text.size());
    return schema.length.Has(Characters(text).size()) &&
           (!schema.pattern || schema.pattern->Matches(text));
  }
  if (value.is_array()) {
    effort_.Spend(value.size());
    for (std::size_t index = 0; index < value.size(); ++index) {
      if (!Admits(ItemSchemas({&schema}, index), value[index])) return false;
    }
    return schema.item_count.Has(value.size());
  }
  return !value.is_object() || ObjectAdmitted(schema, value);
}

bool SchemaLogic::ObjectAdmitted(const Schema& schema, const Json& object) {
  for (const auto& [key, member] : object.get_ref<const Json::object_t&>()) {
    if (!Admits(MemberSchemas({&schema}, key), member)) return false;
    if (schema.property_names != nullptr && !Admits(*schema.property_names, Json(key)))
      return false;
  }
  effort_.Spend(schema.required.size() * object.size());
  return schema.property_count.Has(object.size()) &&
         std::ranges::all_of(schema.required,
                             [&](const std::string& key) { return object.contains(key); });
}

}  // namespace lockstep::grammar
