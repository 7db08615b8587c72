#pragma once

#include <deque>
#include <memory>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "grammar/schema_logic.h"

namespace lockstep {

// A tool's schema, read as far as it makes sense. Immutable, so any thread may use it.
class ArgumentSchema {
 public:
  // Takes bounded time, and never throws Error: a schema that is too complex has no cases.
  //
  // With `strict`, the cases include all that a grammar writes. Those may give a member a type that
  // the schema never names, only to keep the object out of a second branch of a oneOf.
  ArgumentSchema(std::string_view text, bool strict);
  ~ArgumentSchema();

  // The kinds of object that the schema allows, such as the branches of a union. They may
  // overlap, and together they hold every valid object.
  const std::vector<grammar::Conjunction>& cases() const { return cases_; }

  // The whole schema. There must be cases.
  const grammar::Schema& root() const { return schemas_.front(); }

 private:
  std::unique_ptr<const Json> document_;
  std::deque<grammar::Schema> schemas_;
  grammar::Effort effort_;
  grammar::SchemaLogic logic_;  // It owns some of the schemas in the cases.
  std::vector<grammar::Conjunction> cases_;
};

}  // namespace lockstep
