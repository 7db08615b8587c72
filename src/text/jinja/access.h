#pragma once

#include <cstddef>

#include "text/jinja/value.h"

// Reaching into values, as Jinja's sandbox does. What is missing is undefined; reaching into what
// is undefined is an Error.
namespace lockstep::jinja {

// `object.name` prefers a method to an item, and `object[key]` an item to a method. So
// `schema.items` is always the method, and `schema['items']` is too if there is no such key.
Value GetAttribute(const Value& object, const Value& name, Budget& budget);
Value GetItem(const Value& object, const Value& key, Budget& budget);

// The bounds are integers or None.
Value Slice(const Value& sequence, const Value& start, const Value& stop, const Value& step,
            Budget& budget);

// A list of what a for loop would visit. Uses up a generator.
Value Iterate(const Value& iterable, Budget& budget);

// Makes that list, and throws Error unless it has `count` items.
Value Unpack(const Value& iterable, std::size_t count, Budget& budget);

std::size_t Length(const Value& value, Budget& budget);

}  // namespace lockstep::jinja
