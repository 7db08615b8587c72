#pragma once

#include <cstddef>
#include <functional>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace lockstep::jinja {

// The state of a for loop, which the template sees as `loop`. Its condition is asked about an item
// only when that item is needed, because the body may change the answer through a namespace.
class Loop {
 public:
  using Condition = std::function<bool(const Value& item)>;

  // `condition` may be empty.
  Loop(Value list, Condition condition, Budget& budget);

  // Moves to the next item and returns it, or null after the last.
  const Value* Next();

  // The template may keep this object after the loop, but the condition is never called again.
  void Close() { closed_ = true; }

  std::size_t index() const { return started_ - 1; }
  Value Attribute(std::string_view name);

 private:
  // The item at `index` among those that meet the condition, or null.
  const Value* At(std::size_t index);
  std::size_t Length();

  Value list_;
  Condition condition_;
  Lease lease_;
  std::vector<const Value*> accepted_;
  std::size_t examined_ = 0;
  std::size_t started_ = 0;
  bool closed_ = false;
};

}  // namespace lockstep::jinja
