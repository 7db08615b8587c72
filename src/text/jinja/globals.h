#pragma once

#include <deque>
#include <string_view>

#include "text/jinja/call.h"
#include "text/jinja/dict.h"

namespace lockstep::jinja {

// The functions that every template sees, for one rendering. A namespace can come to hold itself,
// so this object owns them all and values only point to them.
class Globals {
 public:
  // A function, or undefined. Keeps a view of `name`.
  static Value Find(std::string_view name);

  Value Invoke(const Value& function, const Call& call);

 private:
  std::deque<Dict> namespaces_;
};

// `set space.name = value`.
void SetAttribute(const Value& space, const Value& name, Value value);

}  // namespace lockstep::jinja
