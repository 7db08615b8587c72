#include "grammar/schema_complement.h"

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "base/json.h"

namespace lockstep::grammar {
namespace {

// No model should be made to write a longer string or array only to break a schema.
constexpr std::int64_t kMaxBreakingCount = 300;

}  // namespace

const Schema* SchemaComplement::Add(const Schema& origin, Schema schema) {
  effort_.Spend(100);
  schema.path = origin.path;
  return &schemas_.emplace_back(std::move(schema));
}

const Schema* SchemaComplement::OfTypes(unsigned types) {
  static const Json words = Json::array({nullptr, true, false});
  const Schema*& known = of_types_[types];
  if (known != nullptr) return known;
  Schema schema{.types = types};
  // Values that can be listed are judged one by one, which needs no complement.
  if ((types & ~(kNull | kBoolean)) == 0) {
    schema.values.emplace();
    for (const Json& word : words) {
      schema.values->push_back(&word);
      schema.canonical_values.insert(CanonicalText(word));
    }
  }
  return known = Add(NoValue(), std::move(schema));
}

const Schema* SchemaComplement::Not(const Schema& schema) {
  const Schema*& known = negations_[&schema];
  if (known == nullptr) known = Add(schema, {.excluded = {&schema}});
  return known;
}

Breaches SchemaComplement::Ways(const Schema& excluded, const Conjunction& taken) {
  Breaches ways;
  Collect(excluded, taken, ways);
  return ways;
}

// A precaution and a format give no way, since a validator may ignore them.
void SchemaComplement::Collect(const Schema& excluded, const Conjunction& taken, Breaches& ways) {
  effort_.Spend(8 + taken.size());
  if (std::ranges::count(taken, &excluded) > 0) return;
  const unsigned types = CommonTypes(taken);
  if ((types & ~excluded.types) != 0) ways.natural.push_back(OfTypes(types & ~excluded.types));
  if (types == kObject) {
    BreakObject(excluded, taken, ways);
  } else if (types == kArray) {
    BreakArray(excluded, ways);
  } else if (types == kString) {
    BreakString(excluded, ways);
  } else {
    BreakNumber(excluded, ways);
  }
  for (const auto* parts : {&excluded.all_of, &excluded.conditions}) {
    for (const Schema* part : *parts) Collect(*part, taken, ways);
  }
  for (const auto* branches : {&excluded.any_of, &excluded.one_of}) {
    if (!branches->empty()) ways.natural.push_back(Add(excluded, {.excluded = *branches}));
  }
  ways.natural.insert(ways.natural.end(), excluded.excluded.begin(), excluded.excluded.end());
}

void SchemaComplement::BreakCount(const Schema& excluded, CountRange Schema::* count,
                                  std::int64_t most, Breaches& ways) {
  const auto add = [&](CountRange range) {
    Schema way;
    way.*count = range;
    ways.natural.push_back(Add(excluded, std::move(way)));
  };
  const CountRange allowed = excluded.*count;
  if (allowed.min > 0) add({.max = allowed.min - 1});
  if (allowed.max < most) add({.min = allowed.max + 1});
}

void SchemaComplement::BreakNumber(const Schema& excluded, Breaches& ways) {
  for (const Bound& bound : excluded.bounds) {
    ways.natural.push_back(
        Add(excluded, {.bounds = {{bound.value, !bound.lower, !bound.exclusive}}}));
  }
  // Validators that divide doubles misjudge multiples of a fraction in both directions.
  if (excluded.divisor && excluded.divisor->scale == 0) {
    ways.natural.push_back(
        Add(excluded, {.divisor = Divisor{.units = excluded.divisor->units, .excluded = true}}));
  }
  if (!excluded.values) return;

  std::vector<Decimal> numbers;
  for (const Json* value : *excluded.values) {
    if (value->is_number()) numbers.push_back(ToDecimal(*value));
  }
  std::ranges::sort(numbers, [](const Decimal& a, const Decimal& b) { return Compare(a, b) < 0; });
  Schema gaps;
  for (std::size_t above = 0; above <= numbers.size(); ++above) {
    Schema gap;
    if (above > 0) gap.bounds.push_back({numbers[above - 1], /*lower=*/true, /*exclusive=*/true});
    if (above < numbers.size()) {
      gap.bounds.push_back({numbers[above], /*lower=*/false, /*exclusive=*/true});
    }
    gaps.any_of.push_back(Add(excluded, std::move(gap)));
  }
  ways.natural.push_back(Add(excluded, std::move(gaps)));
}

const Schema* SchemaComplement::OtherStrings(const Schema& excluded, const Automaton& strings) {
  return Add(excluded, {.pattern = std::make_shared<const Pattern>(
                            Automaton::OfAll(effort_).Without(strings, effort_))});
}

void SchemaComplement::BreakString(const Schema& excluded, Breaches& ways) {
  const auto [entry, added] = string_ways_.try_emplace(&excluded);
  std::vector<const Schema*>& found = entry->second.natural;
  if (added) {
    if (excluded.pattern != nullptr) {
      found.push_back(
          OtherStrings(excluded, validator_.Strings(*excluded.pattern, Certainty::kPossibly)));
    }
    if (excluded.values) {
      std::vector<std::string> texts;
      for (const Json* value : *excluded.values) {
        if (value->is_string()) texts.push_back(value->get<std::string>());
      }
      found.push_back(OtherStrings(excluded, Automaton::OfStrings(texts, effort_)));
    }
    BreakCount(excluded, &Schema::length, kMaxBreakingCount, entry->second);
  }
  ways.natural.insert(ways.natural.end(), found.begin(), found.end());
}

void SchemaComplement::BreakArray(const Schema& excluded, Breaches& ways) {
  const std::size_t listed = excluded.prefix_items.size();
  for (std::size_t index = 0; index <= listed; ++index) {
    const Schema* item = index < listed ? excluded.prefix_items[index] : excluded.other_items;
    if (item == nullptr) continue;
    effort_.Spend(index);
    Schema way{.item_count = {.min = static_cast<std::int64_t>(index) + 1}};
    way.prefix_items.assign(index, OfTypes(kAnyType));
    way.prefix_items.push_back(Not(*item));
    ways.natural.push_back(Add(excluded, std::move(way)));
  }
  BreakCount(excluded, &Schema::item_count, kMaxBreakingCount, ways);
}

void SchemaComplement::BreakObject(const Schema& excluded, const Conjunction& taken,
                                   Breaches& ways) {
  for (const std::string& key : excluded.required) {
    ways.natural.push_back(Add(excluded, LackingKey(key, {})));
  }
  const auto break_member = [&](const std::string& key, std::vector<const Schema*>& into) {
    for (const Schema* member : validator_.MemberSchemas({&excluded}, key, Certainty::kPossibly)) {
      Schema way{.required = {key}};
      if (member->types != 0) way.properties[key] = Not(*member);
      into.push_back(Add(excluded, std::move(way)));
    }
  };
  // A member that is required anyway costs least, so those come first.
  std::vector<std::string> keys = NamedKeys(taken, effort_);
  std::set<std::string> required;
  for (const Schema* schema : taken)
    required.insert(schema->required.begin(), schema->required.end());
  std::ranges::stable_partition(keys,
                                [&](const std::string& key) { return required.contains(key); });
  for (const std::string& key : keys) break_member(key, ways.natural);
  BreakCount(excluded, &Schema::property_count, std::ssize(keys) + 1, ways);

  if (excluded.other_properties != nullptr && excluded.pattern_properties.empty()) {
    // The object has a member, and all of its members break additionalProperties.
    Schema way{.property_count = {.min = 1},
               .property_order = excluded.property_order,
               .other_properties = Not(*excluded.other_properties)};
    for (const std::string& key : excluded.property_order) way.properties[key] = &NoValue();
    effort_.Spend(16 * way.properties.size());
    ways.contrived.push_back(Add(excluded, std::move(way)));
  }
  const std::set<std::string> named(keys.begin(), keys.end());
  for (const std::string& key : excluded.property_order) {
    if (!named.contains(key)) break_member(key, ways.contrived);
  }
}

}  // namespace lockstep::grammar
