#include "text/jinja/loop.h"

#include <utility>

#include "base/error.h"

namespace lockstep::jinja {

Loop::Loop(Value list, Condition condition, Budget& budget)
    : list_(std::move(list)), condition_(std::move(condition)), lease_(budget) {
  lease_.Grow(sizeof(Loop));
}

const Value* Loop::Next() {
  const Value* item = At(started_);
  if (item != nullptr) ++started_;
  return item;
}

const Value* Loop::At(std::size_t index) {
  const std::span<const Value> items = list_.items();
  if (!condition_) return index < items.size() ? &items[index] : nullptr;
  while (accepted_.size() <= index && examined_ < items.size()) {
    if (closed_) throw Error("looking ahead in a loop that has ended is not supported");
    const Value& item = items[examined_++];
    if (!condition_(item)) continue;
    lease_.Grow(2 * sizeof(void*));
    accepted_.push_back(&item);
  }
  return index < accepted_.size() ? accepted_[index] : nullptr;
}

std::size_t Loop::Length() {
  At(list_.items().size());
  return condition_ ? accepted_.size() : list_.items().size();
}

Value Loop::Attribute(std::string_view name) {
  if (name == "index0") return Value::Integer(index());
  if (name == "index") return Value::Integer(index() + 1);
  if (name == "first") return Value::Bool(index() == 0);
  if (name == "last") return Value::Bool(At(index() + 1) == nullptr);
  if (name == "length") return Value::Integer(Length());
  if (name == "revindex0") return Value::Integer(Length() - index() - 1);
  if (name == "revindex") return Value::Integer(Length() - index());
  if (name == "depth0") return Value::Integer(0);
  if (name == "depth") return Value::Integer(1);
  if (name == "previtem") return index() > 0 ? *At(index() - 1) : Value::Undefined("previtem");
  if (name != "nextitem") return {};
  const Value* next = At(index() + 1);
  return next != nullptr ? *next : Value::Undefined("nextitem");
}

}  // namespace lockstep::jinja
