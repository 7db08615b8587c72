#include "grammar/value_count.h"

#include <algorithm>
#include <set>
#include <string>

#include "base/json.h"
#include "grammar/object_plan.h"
#include "grammar/schema_strings.h"

namespace lockstep::grammar {
namespace {

// Cases may overlap, so only listed values are added up. Of the others, the largest set counts.
class ValueCounter {
 public:
  ValueCounter(std::int64_t most, SchemaLogic& logic, Effort& effort)
      : most_(most), logic_(logic), effort_(effort) {}

  std::int64_t Values(const Conjunction& schemas, int depth) {
    std::set<std::string> listed;
    std::int64_t largest = 0;
    for (const auto& [each, values] : logic_.Cases(schemas)) {
      if (values) {
        effort_.Spend(8 * values->size());
        for (const Json* value : *values) listed.insert(CanonicalText(*value));
        continue;
      }
      const unsigned types = IntendedTypes(each);
      if ((types & kNull) != 0) listed.insert("null");
      if ((types & kBoolean) != 0) listed.insert({"true", "false"});
      for (const unsigned type : {kString, kInteger, kFraction, kObject, kArray}) {
        if ((types & type) != 0 && largest < most_) {
          largest = std::max(largest, OfType(each, type, depth));
        }
      }
    }
    return std::min(std::max<std::int64_t>(largest, std::ssize(listed)), most_);
  }

 private:
  static constexpr int kDeepest = 4;

  std::int64_t OfType(const Conjunction& schemas, unsigned type, int depth) {
    if (type == kString) {
      const CountRange length = CommonCount(schemas, &Schema::length);
      if (!HasPattern(schemas) && length.max > 0 && !length.empty()) return most_;
      return StringAutomaton(schemas, logic_.breadth(), effort_).CountUpTo(most_, effort_);
    }
    if (type == kInteger || type == kFraction) {
      NumberSet numbers = CommonNumbers(schemas);
      numbers.canonical = true;
      return NumberAutomaton(numbers, effort_).CountUpTo(most_, effort_);
    }
    if (depth == kDeepest) return 1;
    if (type == kArray) {
      const bool has_items = CommonCount(schemas, &Schema::item_count).max > 0;
      return has_items ? Values(ItemSchemas(schemas, 0), depth + 1) : 1;
    }
    const ObjectPlan plan = PlanObject(schemas, logic_, effort_);
    if (plan.count.max == 0) return 1;
    if (plan.named.empty() && !plan.others.empty()) {
      return plan.others.front().keys.CountUpTo(most_, effort_);
    }
    std::int64_t largest = 1;
    for (const ObjectPlan::Named& member : plan.named) {
      if (member.allowed && largest < most_ && (member.required || !plan.count.bounded())) {
        largest = std::max(largest, Values(member.value, depth + 1));
      }
    }
    return largest;
  }

  std::int64_t most_;
  SchemaLogic& logic_;
  Effort& effort_;
};

}  // namespace

std::int64_t CountValues(const Conjunction& schemas, std::int64_t most, SchemaLogic& logic,
                         Effort& effort) {
  return ValueCounter(most, logic, effort).Values(schemas, 0);
}

}  // namespace lockstep::grammar
