#include "text/jinja/access.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "text/jinja/dict.h"
#include "text/jinja/loop.h"
#include "text/jinja/methods.h"
#include "text/jinja/unicode.h"

namespace lockstep::jinja {
namespace {

std::optional<Value> IfPresent(const Value* value) {
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::optional<Value> FindAttribute(const Value& object, const Value& name, Budget& budget) {
  if (object.Is(Kind::kNamespace)) return IfPresent(object.object<Dict>().Find(name));
  if (std::optional<Value> method = BindMethod(object, name.string(), budget)) return method;
  if (object.Is(Kind::kLoop)) return object.object<Loop>().Attribute(name.string());
  return {};
}

std::optional<Value> FindCharacter(const Value& text, Int index, Budget& budget) {
  const auto pop = index < 0 ? PopBack : PopFront;
  std::string_view rest = text.string();
  for (Int skip = index < 0 ? -index - 1 : index; skip > 0 && !rest.empty(); --skip) pop(rest);
  budget.Spend((text.string().size() - rest.size()) / 8);
  if (rest.empty()) return {};
  return text.Substring(pop(rest));
}

std::optional<Value> FindItem(const Value& object, const Value& key, Budget& budget) {
  if (object.Is(Kind::kDict)) {
    return key.kind() <= Kind::kString ? IfPresent(object.object<Dict>().Find(key)) : std::nullopt;
  }
  if (!key.IsInteger()) return {};
  if (object.Is(Kind::kString)) return FindCharacter(object, key.integer(), budget);
  if (!object.IsIndexable()) return {};
  const Int size = object.items().size();
  const Int index = key.integer() < 0 ? key.integer() + size : key.integer();
  return IfPresent(index >= 0 && index < size ? &object.items()[index] : nullptr);
}

// Undefined values keep only a view of their name, so a computed one is left out.
Value Missing(const Value& key) {
  return key.IsBorrowed() ? Value::Undefined(key.string()) : Value();
}

Int Bound(const Value& bound, Int fallback, Int size, bool backwards) {
  if (bound.Is(Kind::kNone)) return fallback;
  const Int index = bound.integer() < 0 ? bound.integer() + size : bound.integer();
  return backwards ? std::clamp<Int>(index, -1, size - 1) : std::clamp<Int>(index, 0, size);
}

}  // namespace

Value GetAttribute(const Value& object, const Value& name, Budget& budget) {
  if (object.Is(Kind::kUndefined)) object.Reject("a value with attributes");
  std::optional<Value> found = FindAttribute(object, name, budget);
  if (!found) found = FindItem(object, name, budget);
  return found ? *std::move(found) : Missing(name);
}

Value GetItem(const Value& object, const Value& key, Budget& budget) {
  if (object.Is(Kind::kUndefined)) object.Reject("a value with items");
  std::optional<Value> found = FindItem(object, key, budget);
  if (!found && key.Is(Kind::kString)) found = FindAttribute(object, key, budget);
  return found ? *std::move(found) : Missing(key);
}

Value Slice(const Value& sequence, const Value& start, const Value& stop, const Value& step,
            Budget& budget) {
  const bool is_string = sequence.Is(Kind::kString);
  if (!is_string && !sequence.IsIndexable()) sequence.Reject("a string or a list to slice");
  const Int stride = step.Is(Kind::kNone) ? 1 : step.integer();
  if (stride == 0) throw Error("the step of a slice is zero");
  const bool backwards = stride < 0;
  const Int size = Length(sequence, budget);
  const Int first = Bound(start, backwards ? size - 1 : 0, size, backwards);
  const Int end = Bound(stop, backwards ? -1 : size, size, backwards);

  if (stride == 1) {
    const std::size_t count = std::max<Int>(end - first, 0);
    if (!is_string) return sequence.Sublist(sequence.kind(), first, count);
    const std::string_view rest = sequence.string().substr(CharOffset(sequence.string(), first));
    return sequence.Substring(rest.substr(0, CharOffset(rest, count)));
  }
  const Value list = Iterate(sequence, budget);
  ListBuilder items(budget);
  StringBuilder text(budget);
  for (Int i = first; backwards ? i > end : i < end; i += stride) {
    is_string ? text.Append(list.items()[i].string()) : items.Add(list.items()[i]);
  }
  return is_string ? std::move(text).Finish().WithMarkup(sequence.markup())
                   : std::move(items).Finish(sequence.kind());
}

Value Iterate(const Value& iterable, Budget& budget) {
  if (iterable.Is(Kind::kGenerator)) return iterable.Consume(kMaxItems);
  if (iterable.HasItems()) return iterable.Sublist(Kind::kList, 0, iterable.items().size());
  if (iterable.Is(Kind::kDict)) {
    return Iterate(iterable.object<Dict>().View(Kind::kDictKeys), budget);
  }
  ListBuilder items(budget);
  if (iterable.Is(Kind::kString)) {
    for (std::string_view rest = iterable.string(); !rest.empty();) {
      items.Add(iterable.Substring(PopFront(rest)).WithMarkup(false));
    }
  } else if (!iterable.Is(Kind::kUndefined)) {
    iterable.Reject("something to iterate over");
  }
  return std::move(items).Finish();
}

Value Unpack(const Value& iterable, std::size_t count, Budget& budget) {
  Value list = Iterate(iterable, budget);
  if (list.items().size() != count) {
    throw Error("expected {} values to unpack, but got {}", count, list.items().size());
  }
  return list;
}

std::size_t Length(const Value& value, Budget& budget) {
  if (value.Is(Kind::kUndefined)) return 0;
  if (value.Is(Kind::kDict)) return value.object<Dict>().entries().size();
  if (value.HasItems() && !value.Is(Kind::kGenerator)) return value.items().size();
  if (!value.Is(Kind::kString)) value.Reject("something with a length");
  budget.Spend(value.string().size() / 16);
  return CountChars(value.string());
}

}  // namespace lockstep::jinja
