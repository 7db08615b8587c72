#include "text/jinja/compare.h"

#include <algorithm>
#include <list>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/dict.h"
#include "text/jinja/strings.h"

namespace lockstep::jinja {
namespace {

// A double would round an integer of 64 bits.
long double Widen(const Value& value) {
  return value.IsInteger() ? static_cast<long double>(value.integer()) : value.number();
}

std::size_t CommonPrefix(std::span<const Value> a, std::span<const Value> b, Budget& budget) {
  std::size_t i = 0;
  while (i < a.size() && i < b.size() && Equal(a[i], b[i], budget)) ++i;
  return i;
}

bool EqualDicts(const Dict& a, const Dict& b, Budget& budget) {
  if (a.entries().size() != b.entries().size()) return false;
  return std::all_of(a.entries().begin(), a.entries().end(), [&](const Dict::Entry& entry) {
    const Value* other = b.Find(entry.key);
    return other != nullptr && Equal(entry.value, *other, budget);
  });
}

}  // namespace

bool Equal(const Value& a, const Value& b, Budget& budget) {
  budget.Spend(1);
  if (a.IsNumber() && b.IsNumber()) return std::is_eq(Order(a, b, budget));
  if (a.kind() != b.kind()) return false;
  if (a.Is(Kind::kUndefined) || a.Is(Kind::kNone)) return true;
  if (a.Is(Kind::kString)) {
    return a.string().size() == b.string().size() && std::is_eq(Order(a, b, budget));
  }
  if (a.IsIndexable()) {
    return a.items().size() == b.items().size() &&
           CommonPrefix(a.items(), b.items(), budget) == a.items().size();
  }
  if (a.Is(Kind::kDict)) return EqualDicts(a.object<Dict>(), b.object<Dict>(), budget);
  if (a.Is(Kind::kNamespace)) return &a.object<Dict>() == &b.object<Dict>();
  throw Error("comparing one {} with another is not supported", a.TypeName());
}

std::partial_ordering Order(const Value& a, const Value& b, Budget& budget) {
  if (a.IsInteger() && b.IsInteger()) return a.integer() <=> b.integer();
  if (a.IsNumber() && b.IsNumber()) return Widen(a) <=> Widen(b);
  if (a.Is(Kind::kString) && b.Is(Kind::kString)) {
    budget.Scan(std::min(a.string().size(), b.string().size()));
    return a.string() <=> b.string();  // UTF-8 sorts as its code points do.
  }
  if (a.IsListOrTuple() && a.kind() == b.kind()) {
    const std::size_t i = CommonPrefix(a.items(), b.items(), budget);
    if (i == a.items().size() || i == b.items().size()) {
      return a.items().size() <=> b.items().size();
    }
    return Order(a.items()[i], b.items()[i], budget);
  }
  throw Error("{} and {} have no order", a.TypeName(), b.TypeName());
}

bool Contains(const Value& container, const Value& item, Budget& budget) {
  if (container.Is(Kind::kString)) {
    return Find(container.string(), item.string(), budget) != std::string_view::npos;
  }
  if (container.Is(Kind::kDict)) return container.object<Dict>().Find(item) != nullptr;
  if (container.Is(Kind::kGenerator)) {
    for (Value next = container.Consume(1); next.IsTrue(); next = container.Consume(1)) {
      if (Equal(next.items()[0], item, budget)) return true;
    }
    return false;
  }
  const Value list = Iterate(container, budget);
  return std::any_of(list.items().begin(), list.items().end(),
                     [&](const Value& other) { return Equal(other, item, budget); });
}

Value Sort(std::span<const Value> items, std::span<const Value> keys, bool reverse,
           Budget& budget) {
  std::list<std::size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  order.sort([&](std::size_t a, std::size_t b) {
    budget.Spend(1);
    const std::partial_ordering result = Order(keys[a], keys[b], budget);
    if (result == std::partial_ordering::unordered) throw Error("NaN cannot be sorted");
    return reverse ? std::is_gt(result) : std::is_lt(result);
  });
  ListBuilder sorted(budget);
  for (const std::size_t i : order) sorted.Add(items[i]);
  return std::move(sorted).Finish();
}

}  // namespace lockstep::jinja
