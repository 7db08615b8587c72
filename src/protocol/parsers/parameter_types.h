#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

namespace lockstep {

class ArgumentSchema;

// The functions that a request offers, and the schemas of their parameters. Once they are added,
// any thread may use it.
class ParameterTypes {
 public:
  // `schema` may be any JSON; what makes no sense in it is passed over. `strict` is as for
  // ArgumentSchema.
  void Add(std::string_view function, const Json& schema, bool strict = false);

  bool Has(std::string_view function) const { return functions_.contains(function); }
  bool HasNameStartingWith(std::string_view prefix) const;

  // The schema of `function`, or null if that is not offered. It is read when it is first needed.
  const ArgumentSchema* Find(std::string_view function) const;

 private:
  struct Function {
    std::string text;
    bool strict = false;
    mutable std::once_flag read;
    mutable std::shared_ptr<const ArgumentSchema> schema;
  };

  std::map<std::string, Function, std::less<>> functions_;
};

}  // namespace lockstep
