#include "protocol/parsers/argument_schema.h"

#include <algorithm>
#include <set>

#include "base/json.h"

namespace lockstep {
namespace {

// Whether a loose case leaves out keywords, such as `then`, that may describe more members.
bool HidesMembers(const grammar::Conjunction& schemas) {
  return std::ranges::any_of(schemas, [](const grammar::Schema* schema) {
    return !schema->conditions.empty() || schema->precaution != nullptr;
  });
}

}  // namespace

// The schema is read on a thread that writes other replies too, hence the low limit.
ArgumentSchema::ArgumentSchema(std::string_view text, bool strict)
    : effort_(5'000'000), logic_({}, effort_) {
  std::vector<grammar::Conjunction> loose;
  try {
    document_ = std::make_unique<const Json>(ParseJson(text));
    schemas_ = grammar::ReadSchemas(*document_, {.skips_faults = true}, effort_);
    loose = logic_.LooseCases({&root()});
    if (strict || std::ranges::any_of(loose, HidesMembers)) {
      for (const auto& each : logic_.Cases({&root()})) cases_.push_back(each.schemas);
    }
  } catch (const Error&) {
    cases_.clear();
  }
  cases_.insert(cases_.end(), loose.begin(), loose.end());
  std::set<grammar::Conjunction> seen;
  std::erase_if(cases_, [&](const grammar::Conjunction& each) {
    return (grammar::CommonTypes(each) & grammar::kObject) == 0 || !seen.insert(each).second;
  });
}

ArgumentSchema::~ArgumentSchema() = default;

}  // namespace lockstep
