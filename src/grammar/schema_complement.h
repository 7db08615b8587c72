#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "grammar/conjunction.h"
#include "grammar/schema_validator.h"

namespace lockstep::grammar {

// Schemas whose values all surely break some other schema.
struct Breaches {
  std::vector<const Schema*> natural;
  std::vector<const Schema*> contrived;  // These add a member that nobody asked for.
};

// Finds ways to break a schema, one keyword at a time. A keyword that it cannot negate gives no
// way, so together they cover a subset of the complement. It owns the schemas that it makes.
class SchemaComplement {
 public:
  SchemaComplement(SchemaValidator& validator, Effort& effort)
      : validator_(validator), effort_(effort) {}

  // How a value that satisfies `taken` can break `excluded`. `taken` has no enum or const, and
  // allows only numbers, only strings, only arrays or only objects.
  Breaches Ways(const Schema& excluded, const Conjunction& taken);

  // The schema of all values of `types`.
  const Schema* OfTypes(unsigned types);

 private:
  void Collect(const Schema& excluded, const Conjunction& taken, Breaches& ways);
  void BreakNumber(const Schema& excluded, Breaches& ways);
  void BreakString(const Schema& excluded, Breaches& ways);
  void BreakArray(const Schema& excluded, Breaches& ways);
  void BreakObject(const Schema& excluded, const Conjunction& taken, Breaches& ways);
  // No way asks for a count above `most`.
  void BreakCount(const Schema& excluded, CountRange Schema::* count, std::int64_t most,
                  Breaches& ways);

  const Schema* Add(const Schema& origin, Schema schema);
  // It gives one result for a schema, which keeps the cases of a recursive schema finite.
  const Schema* Not(const Schema& schema);
  const Schema* OtherStrings(const Schema& excluded, const Automaton& strings);

  SchemaValidator& validator_;
  Effort& effort_;
  std::deque<Schema> schemas_;
  std::map<unsigned, const Schema*> of_types_;
  std::map<const Schema*, const Schema*> negations_;
  std::map<const Schema*, Breaches> string_ways_;
};

}  // namespace lockstep::grammar
