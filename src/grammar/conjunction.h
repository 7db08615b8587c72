#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "grammar/schema.h"

namespace lockstep::grammar {

// Schemas that must all hold of one value. With none, any value will do. The functions here read
// only each schema's own keywords, and follow neither references nor branches.
using Conjunction = std::vector<const Schema*>;

unsigned CommonTypes(const Conjunction& schemas);
CountRange CommonCount(const Conjunction& schemas, CountRange Schema::* count);

// The types that are written. Whoever describes members or items but omits the type means an object
// or an array.
unsigned IntendedTypes(const Conjunction& schemas);

// The first schema that has an enum or const, or null.
const Schema* WithValues(const Conjunction& schemas);

// The numbers that `schemas` admit.
NumberSet CommonNumbers(const Conjunction& schemas);

// What `schemas` ask of an array's item.
Conjunction ItemSchemas(const Conjunction& schemas, std::size_t index);

// The keys that `schemas` list, and then those that they only require, each once.
std::vector<std::string> NamedKeys(const Conjunction& schemas, Effort& effort);

}  // namespace lockstep::grammar
