#include "grammar/schema_logic.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "base/ids.h"
#include "base/json.h"

namespace lockstep::grammar {
namespace {

constexpr int kProofDepth = 3;

// Each keyword speaks of one of these at most, so a schema is broken for each separately.
constexpr std::array<unsigned, 5> kTypeGroups{kNull | kBoolean, kInteger | kFraction, kString,
                                              kArray, kObject};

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

// Whether `way` only forbids a key that an object of `schemas` is not given anyway.
bool CostsNothing(const Schema& way, const Conjunction& schemas) {
  if (!way.only_lacks_key) return false;
  const std::string& key = way.property_order.front();
  return std::ranges::any_of(schemas, &Schema::lists_properties) &&
         std::ranges::none_of(schemas, [&](const Schema* schema) {
           const auto named = schema->properties.find(key);
           return (named != schema->properties.end() && named->second->types != 0) ||
                  std::ranges::count(schema->required, key) > 0;
         });
}

const Schema* TakeFirst(Conjunction& schemas) {
  const Schema* first = schemas.front();
  schemas.erase(schemas.begin());
  return first;
}

}  // namespace

std::vector<SchemaLogic::OpenCase> SchemaLogic::Expand(OpenCase start, const Conjunction& more,
                                                       Certainty certainty) {
  // A case's schemas are opened in order, each in three stages: allOf, anyOf and oneOf.
  struct Partial {
    std::size_t stage = 0;
    OpenCase so_far;
  };
  const auto include = [this](OpenCase& into, const Schema* schema) {
    effort_.Spend(1 + into.schemas.size());
    if (std::ranges::count(into.schemas, schema) == 0) into.schemas.push_back(schema);
  };
  std::vector<Partial> pending;
  pending.push_back({3 * start.schemas.size(), std::move(start)});
  for (const Schema* schema : more) include(pending[0].so_far, schema);

  std::vector<OpenCase> cases;
  while (!pending.empty()) {
    Partial partial = std::move(pending.back());
    pending.pop_back();
    OpenCase& open = partial.so_far;
    effort_.Spend(2);
    if (partial.stage == 3 * open.schemas.size()) {
      if (CommonTypes(open.schemas) != 0) cases.push_back(std::move(open));
      continue;
    }
    const Schema* schema = open.schemas[partial.stage / 3];
    const std::size_t stage = partial.stage++ % 3;
    if (stage == 0) {
      for (const Schema* part : schema->all_of) include(open, part);
      if (certainty == Certainty::kSurely) {
        if (schema->precaution != nullptr) include(open, schema->precaution);
        std::ranges::copy(schema->conditions, std::back_inserter(open.conditions));
        std::ranges::copy(schema->excluded, std::back_inserter(open.excluded));
      }
    }
    const Conjunction& branches = stage == 1 ? schema->any_of : schema->one_of;
    if (stage == 0 || branches.empty()) {
      pending.push_back(std::move(partial));
      continue;
    }
    for (std::size_t branch = branches.size(); branch-- > 0;) {
      effort_.Spend(20 + open.conditions.size() + open.excluded.size());
      OpenCase& next = pending.emplace_back(partial).so_far;
      include(next, branches[branch]);
      if (stage == 2) next.one_of_branches.emplace_back(schema, branch);
    }
  }
  return cases;
}

std::vector<Conjunction> SchemaLogic::LooseCases(const Conjunction& schemas) {
  std::vector<Conjunction> cases;
  for (OpenCase& each : Expand({}, schemas, Certainty::kPossibly)) {
    cases.push_back(std::move(each.schemas));
  }
  return cases;
}

const std::vector<SchemaCase>& SchemaLogic::Cases(const Conjunction& schemas) {
  effort_.Spend(8 + schemas.size());
  if (const auto known = cases_.find(schemas); known != cases_.end()) return known->second;
  std::vector<SchemaCase> cases;
  for (OpenCase& open : Expand({}, schemas, Certainty::kSurely)) {
    if (WithValues(open.schemas) != nullptr ||
        (open.conditions.empty() && open.excluded.empty() && open.one_of_branches.empty())) {
      Keep(std::move(open.schemas), cases);
      continue;
    }
    for (const unsigned group : kTypeGroups) {
      if ((IntendedTypes(open.schemas) & group) == 0) continue;
      OpenCase typed = open;
      typed.schemas.push_back(complement_.OfTypes(group));
      Settle(std::move(typed), cases);
    }
  }
  return cases_.try_emplace(schemas, std::move(cases)).first->second;
}

void SchemaLogic::Keep(Conjunction schemas, std::vector<SchemaCase>& cases) {
  std::optional<std::vector<const Json*>> values;
  if (const Schema* listing = WithValues(schemas)) {
    values = listing->values;
    std::erase_if(*values, [&](const Json* value) {
      return !validator_.Admits(schemas, *value, Certainty::kSurely);
    });
    if (values->empty()) return;
  }
  cases.push_back({std::move(schemas), std::move(values)});
}

// The search goes depth first, so that stopping it early leaves complete cases.
void SchemaLogic::Settle(OpenCase start, std::vector<SchemaCase>& cases) {
  constexpr int kStepsForACase = 32;
  const int before = Count(cases);
  std::vector<OpenCase> pending;
  pending.push_back(std::move(start));
  for (int steps = 0; !pending.empty(); ++steps) {
    const int found = Count(cases) - before;
    if (found == breadth_.cases || (found > 0 && steps > kStepsForACase * breadth_.cases)) break;
    OpenCase open = std::move(pending.back());
    pending.pop_back();
    if (auto parts = Split(open)) {
      std::move(parts->rbegin(), parts->rend(), std::back_inserter(pending));
    } else {
      Keep(std::move(open.schemas), cases);
    }
  }
}

std::optional<std::vector<SchemaLogic::OpenCase>> SchemaLogic::Split(OpenCase& open) {
  if (WithValues(open.schemas) != nullptr) return std::nullopt;
  // Conditions come first, since they may name the keys by which an exclusion is best met.
  if (!open.conditions.empty()) {
    const Schema* condition = TakeFirst(open.conditions);
    return Follow(open, condition->any_of);
  }
  for (const auto& [schema, taken] : std::exchange(open.one_of_branches, {})) {
    for (std::size_t branch = 0; branch < schema->one_of.size(); ++branch) {
      if (branch != taken) open.excluded.push_back(schema->one_of[branch]);
    }
  }
  while (!open.excluded.empty()) {
    const Schema& excluded = *TakeFirst(open.excluded);
    if (Disjoint(open.schemas, excluded)) continue;
    Breaches ways = complement_.Ways(excluded, open.schemas);
    std::vector<OpenCase> parts = Follow(open, std::move(ways.natural));
    if (parts.empty()) parts = Follow(open, std::move(ways.contrived));
    return parts;
  }
  return std::nullopt;
}

std::vector<SchemaLogic::OpenCase> SchemaLogic::Follow(const OpenCase& open,
                                                       std::vector<const Schema*> ways) {
  effort_.Spend(ways.size() * open.schemas.size());
  const auto free = std::ranges::find_if(
      ways, [&](const Schema* way) { return CostsNothing(*way, open.schemas); });
  if (free != ways.end()) ways = {*free};

  std::vector<OpenCase> parts;
  int followed = 0;
  for (auto way = ways.begin(); way != ways.end() && followed < breadth_.ways; ++way) {
    effort_.Spend(20 + open.schemas.size() + open.conditions.size() + open.excluded.size());
    const std::size_t before = parts.size();
    for (OpenCase& part : Expand(open, {*way}, Certainty::kSurely)) {
      if (MayHaveValues(part.schemas)) parts.push_back(std::move(part));
    }
    followed += static_cast<int>(parts.size() > before);
  }
  return parts;
}

// A case without values would do no harm, but would take the place of one that has some.
bool SchemaLogic::MayHaveValues(const Conjunction& schemas) {
  if (CaseContradictory(schemas, 0)) return false;
  if (members_entered_ == kProofDepth) return true;
  std::vector<Conjunction> needed;
  const unsigned types = CommonTypes(schemas);
  if (types == kArray && CommonCount(schemas, &Schema::item_count).min > 0) {
    needed.push_back(ItemSchemas(schemas, 0));
  }
  for (const Schema* schema : schemas) {
    if (types != kObject) break;
    for (const std::string& key : schema->required) {
      needed.push_back(validator_.MemberSchemas(schemas, key, Certainty::kSurely));
    }
  }
  ++members_entered_;
  const bool possible = std::ranges::none_of(
      needed, [this](const Conjunction& member) { return Cases(member).empty(); });
  --members_entered_;
  return possible;
}

bool SchemaLogic::Disjoint(const Conjunction& taken, const Schema& other) {
  return std::ranges::all_of(LooseCases({&other}), [&](Conjunction both) {
    both.insert(both.begin(), taken.begin(), taken.end());
    // The shallow proof is cheap, and finds a discriminator.
    return CaseContradictory(both, 1) || CaseContradictory(both, kProofDepth);
  });
}

bool SchemaLogic::Contradictory(const Conjunction& schemas, int depth) {
  return std::ranges::all_of(
      LooseCases(schemas), [&](const Conjunction& each) { return CaseContradictory(each, depth); });
}

bool SchemaLogic::CaseContradictory(const Conjunction& schemas, int depth) {
  effort_.Spend(schemas.size());
  if (const Schema* listing = WithValues(schemas)) {
    return std::ranges::none_of(*listing->values, [&](const Json* value) {
      return std::ranges::all_of(schemas, [&](const Schema* schema) {
        return validator_.OwnKeywordsAdmit(*schema, *value, Certainty::kPossibly);
      });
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
             return Contradictory(validator_.MemberSchemas(schemas, key, Certainty::kPossibly),
                                  depth - 1);
           });
         });
}

}  // namespace lockstep::grammar
