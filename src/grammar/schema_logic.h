#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/json_fwd.h"
#include "grammar/schema.h"

namespace lockstep::grammar {

// Schemas that must all hold of one value. With none, any value will do.
using Conjunction = std::vector<const Schema*>;

unsigned CommonTypes(const Conjunction& schemas);
CountRange CommonCount(const Conjunction& schemas, CountRange Schema::* count);

// What `schemas` ask of an array's item.
Conjunction ItemSchemas(const Conjunction& schemas, std::size_t index);

// Works out what combinations of schemas admit. Any method throws Error once the effort is spent.
class SchemaLogic {
 public:
  explicit SchemaLogic(Effort& effort) : effort_(effort) {}

  // Resolves $ref, allOf, anyOf and oneOf. A value satisfies `schemas` exactly if it satisfies the
  // other keywords of one of the cases, or, where a case has an enum or const, is among its
  // Values(). Throws Error if a value might satisfy two branches of a oneOf.
  std::vector<Conjunction> Cases(const Conjunction& schemas);

  // The values that a case admits, if it has an enum or const.
  std::optional<std::vector<const Json*>> Values(const Conjunction& schemas);

  // What `schemas` ask of an object's member.
  Conjunction MemberSchemas(const Conjunction& schemas, const std::string& key);

  // Validates as the standard does by default, to which a format is an annotation.
  bool Admits(const Conjunction& schemas, const Json& value);

 private:
  struct Case {
    Conjunction schemas;
    std::vector<std::pair<const Schema*, std::size_t>> one_of_branches;
  };

  // Lists the cases, treating each oneOf as an anyOf.
  std::vector<Case> Expand(const Conjunction& schemas);
  void ProveExclusive(const Case& taken);
  // True only if no value satisfies `schemas`, as far as `depth` levels of members show.
  bool Contradictory(const Conjunction& schemas, int depth);
  bool CaseContradictory(const Conjunction& schemas, int depth);

  bool Admits(const Schema& schema, const Json& value);
  bool OwnKeywordsAdmit(const Schema& schema, const Json& value);
  bool ObjectAdmitted(const Schema& schema, const Json& object);

  Effort& effort_;
};

}  // namespace lockstep::grammar
