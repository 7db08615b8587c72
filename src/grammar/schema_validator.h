#pragma once

#include <map>
#include <string>

#include "base/json_fwd.h"
#include "grammar/certainty.h"
#include "grammar/conjunction.h"

namespace lockstep::grammar {

// Judges given values as the standard does by default, to which a format is an annotation. Any
// method throws Error once the effort is spent.
class SchemaValidator {
 public:
  explicit SchemaValidator(Effort& effort) : effort_(effort) {}

  bool Admits(const Conjunction& schemas, const Json& value, Certainty certainty);
  bool Admits(const Schema& schema, const Json& value, Certainty certainty);
  // Leaves out the schemas that apply to the same value, such as those of $ref and anyOf.
  bool OwnKeywordsAdmit(const Schema& schema, const Json& value, Certainty certainty);

  // What an object's member must satisfy for the object to satisfy `schemas` with that certainty.
  Conjunction MemberSchemas(const Conjunction& schemas, const std::string& key,
                            Certainty certainty);

  // The strings that match `pattern`, which must outlive this object.
  const Automaton& Strings(const Pattern& pattern, Certainty certainty);

 private:
  bool OneBranchAdmits(const Conjunction& branches, const Json& value, Certainty certainty);
  bool ArrayAdmitted(const Schema& schema, const Json& array, Certainty certainty);
  bool ObjectAdmitted(const Schema& schema, const Json& object, Certainty certainty);

  Effort& effort_;
  std::map<const Pattern*, Automaton> possible_strings_;
};

}  // namespace lockstep::grammar
