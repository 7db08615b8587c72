#include "protocol/parsers/parameter_types.h"

#include "base/json.h"
#include "protocol/parsers/argument_schema.h"

namespace lockstep {

void ParameterTypes::Add(std::string_view function, const Json& schema, bool strict) {
  Function& added = functions_[std::string(function)];
  added.text = DumpJson(schema);
  added.strict = strict;
}

bool ParameterTypes::HasNameStartingWith(std::string_view prefix) const {
  const auto next = functions_.lower_bound(prefix);
  return next != functions_.end() && next->first.starts_with(prefix);
}

const ArgumentSchema* ParameterTypes::Find(std::string_view function) const {
  const auto found = functions_.find(function);
  if (found == functions_.end()) return nullptr;
  const Function& known = found->second;
  std::call_once(known.read, [&] {
    known.schema = std::make_shared<ArgumentSchema>(known.text, known.strict);
  });
  return known.schema.get();
}

}  // namespace lockstep
