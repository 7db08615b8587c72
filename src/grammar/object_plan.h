#pragma once

#include <string>
#include <vector>

#include "grammar/automaton.h"
#include "grammar/schema_logic.h"

namespace lockstep::grammar {

// The members that an object may have, in the order in which they are written.
struct ObjectPlan {
  struct Named {
    std::string key;
    Conjunction value;
    bool required = false;
    bool allowed = true;  // False if propertyNames forbids the key.
  };
  // Any number of these follow the named ones.
  struct Other {
    Automaton keys;
    Conjunction value;
  };

  std::vector<Named> named;
  std::vector<Other> others;
  CountRange count;
};

// `schemas` is one of SchemaLogic's cases. If they list properties and say nothing of additional
// ones, there are none: a model would only invent them.
ObjectPlan PlanObject(const Conjunction& schemas, SchemaLogic& logic, Effort& effort);

}  // namespace lockstep::grammar
