#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/json_fwd.h"
#include "grammar/conjunction.h"
#include "grammar/schema_complement.h"
#include "grammar/schema_validator.h"

namespace lockstep::grammar {

// A set of values that can be written without regard to references, branches or exclusions.
struct SchemaCase {
  Conjunction schemas;                             // Only their own keywords count.
  std::optional<std::vector<const Json*>> values;  // If set, the case is exactly these.
};

// Works out what combinations of schemas admit. Its results point to schemas that it owns. Any
// method throws Error once the effort is spent.
class SchemaLogic {
 public:
  SchemaLogic(Breadth breadth, Effort& effort)
      : breadth_(breadth), effort_(effort), validator_(effort), complement_(validator_, effort) {}
  SchemaLogic(const SchemaLogic&) = delete;
  SchemaLogic& operator=(const SchemaLogic&) = delete;

  // Every value of every case surely satisfies `schemas`. The cases hold all such values unless a
  // value must break a schema or meet a condition, as with oneOf, `not`, `if` and dependencies.
  const std::vector<SchemaCase>& Cases(const Conjunction& schemas);

  // The converse: each value that possibly satisfies `schemas` is in one of these cases.
  std::vector<Conjunction> LooseCases(const Conjunction& schemas);

  SchemaValidator& validator() { return validator_; }
  const Breadth& breadth() const { return breadth_; }

 private:
  // A case, and what it must still be made to satisfy.
  struct OpenCase {
    Conjunction schemas;
    Conjunction conditions;
    Conjunction excluded;
    std::vector<std::pair<const Schema*, std::size_t>> one_of_branches;  // The branches taken.
  };

  // Adds `more` to `start`, and resolves $ref, allOf, anyOf and the choice of a oneOf's branch.
  std::vector<OpenCase> Expand(OpenCase start, const Conjunction& more, Certainty certainty);
  // Appends the cases, of one type, that satisfy all that `start` leaves open.
  void Settle(OpenCase start, std::vector<SchemaCase>& cases);
  // Takes the next condition or exclusion out of `open`, and returns the cases that meet it.
  // Returns nothing if none is left.
  std::optional<std::vector<OpenCase>> Split(OpenCase& open);
  std::vector<OpenCase> Follow(const OpenCase& open, std::vector<const Schema*> ways);
  // Appends `schemas` as a case, unless they list values of which none is valid.
  void Keep(Conjunction schemas, std::vector<SchemaCase>& cases);
  bool MayHaveValues(const Conjunction& schemas);

  // These are true only if no value possibly satisfies all their schemas, as far as `depth` levels
  // of members show.
  bool Disjoint(const Conjunction& taken, const Schema& other);
  bool Contradictory(const Conjunction& schemas, int depth);
  bool CaseContradictory(const Conjunction& schemas, int depth);

  const Breadth breadth_;
  Effort& effort_;
  SchemaValidator validator_;
  SchemaComplement complement_;
  std::map<Conjunction, std::vector<SchemaCase>> cases_;
  int members_entered_ = 0;  // How deep MayHaveValues is.
};

}  // namespace lockstep::grammar
