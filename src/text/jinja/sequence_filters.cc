#include "text/jinja/sequence_filters.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/compare.h"
#include "text/jinja/dict.h"
#include "text/jinja/filters.h"
#include "text/jinja/numbers.h"
#include "text/jinja/operators.h"
#include "text/jinja/predicates.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace lockstep::jinja {
namespace {

template <typename Function>
Value Transform(const Value& iterable, Budget& budget, Function function, Kind kind = Kind::kList) {
  const Value list = Iterate(iterable, budget);
  ListBuilder out(budget);
  for (const Value& item : list.items()) out.Add(function(item));
  return std::move(out).Finish(kind);
}

// The keys that an attribute such as "function.name" or "parts.0" stands for.
Value Path(const Value& attribute, Budget& budget) {
  ListBuilder path(budget);
  if (attribute.Is(Kind::kString)) {
    const Value parts = Split(attribute, Value::Borrow("."), -1, Side::kLeft, budget);
    for (const Value& part : parts.items()) {
      const bool is_index =
          part.IsTrue() && part.string().find_first_not_of("0123456789") == std::string_view::npos;
      path.Add(is_index ? Value::Integer(*ParseInteger(part.string(), 10)) : part);
    }
  } else if (!attribute.Is(Kind::kNone)) {
    path.Add(attribute);
  }
  return std::move(path).Finish();
}

Value Follow(Value item, const Value& path, Budget& budget, const Argument& fallback = {}) {
  for (const Value& key : path.items()) {
    budget.Spend(1);
    item = GetItem(item, key, budget);
    if (item.Is(Kind::kUndefined) && fallback.IsSet()) item = fallback.Required();
  }
  return item;
}

// What each item of `list` is compared or combined by.
Value Keys(const Value& list, const Value& attribute, bool case_sensitive, Budget& budget) {
  const Value path = Path(attribute, budget);
  return Transform(list, budget, [&](const Value& item) {
    const Value key = Follow(item, path, budget);
    return key.Is(Kind::kString) && !case_sensitive ? ChangeCase(key, Case::kLower, budget) : key;
  });
}

// The filter or test that argument `index` names, and the call that the later arguments make.
std::pair<Builtin, Call> Delegate(const Call& call, std::size_t index,
                                  Builtin (*find)(std::string_view)) {
  const std::string_view name = call.positional[index].string();
  const Builtin builtin = find(name);
  if (builtin == nullptr) throw Error("'{}' cannot apply '{}'", call.callee, Excerpt(name));
  call.budget.Spend(call.positional.size() + call.keywords.size());
  return {builtin, Call{.callee = name,
                        .budget = call.budget,
                        .positional = {call.positional.begin() + index + 1, call.positional.end()},
                        .keywords = call.keywords}};
}

Value Map(const Value& self, const Call& call) {
  Budget& budget = call.budget;
  if (!self.IsTrue()) return ListBuilder(budget).Finish(Kind::kGenerator);
  if (call.positional.empty()) {
    const auto arguments = call.Bind("attribute", "default");
    const Value path = Path(arguments[0].Required(), budget);
    const auto pick = [&](const Value& item) { return Follow(item, path, budget, arguments[1]); };
    return Transform(self, budget, pick, Kind::kGenerator);
  }
  const auto filter = Delegate(call, 0, FindFilter);
  const auto apply = [&](const Value& item) { return filter.first(item, filter.second); };
  return Transform(self, budget, apply, Kind::kGenerator);
}

Value IsTruthy(const Value& self, const Call& /*call*/) { return self; }

template <bool kKeep, bool kByAttribute>
Value Select(const Value& self, const Call& call) {
  ListBuilder out(call.budget);
  if (!self.IsTrue()) return std::move(out).Finish(Kind::kGenerator);
  if (kByAttribute && call.positional.empty()) throw Error("'{}' needs an attribute", call.callee);
  const Value path = Path(kByAttribute ? call.positional[0] : Value::None(), call.budget);
  const std::size_t index = kByAttribute ? 1 : 0;
  const auto [test, arguments] = call.positional.size() > index
                                     ? Delegate(call, index, FindTest)
                                     : std::pair<Builtin, Call>(IsTruthy, call);
  const Value list = Iterate(self, call.budget);
  for (const Value& item : list.items()) {
    call.budget.Spend(1);
    if (test(Follow(item, path, call.budget), arguments).IsTrue() == kKeep) out.Add(item);
  }
  return std::move(out).Finish(Kind::kGenerator);
}

Value LengthFilter(const Value& self, const Call& call) {
  call.Bind();
  return Value::Integer(Length(self, call.budget));
}

Value List(const Value& self, const Call& call) {
  call.Bind();
  return Iterate(self, call.budget);
}

Value First(const Value& self, const Call& call) {
  call.Bind();
  if (self.Is(Kind::kString)) return GetItem(self, Value::Integer(0), call.budget);
  const Value list = self.Is(Kind::kGenerator) ? self.Consume(1) : Iterate(self, call.budget);
  return list.IsTrue() ? list.items().front() : Value();
}

Value Last(const Value& self, const Call& call) {
  call.Bind();
  if (self.Is(Kind::kGenerator)) self.Reject("a list");
  return GetItem(self.Is(Kind::kString) ? self : Iterate(self, call.budget), Value::Integer(-1),
                 call.budget);
}

Value Reverse(const Value& self, const Call& call) {
  call.Bind();
  const auto reverse = [&](const Value& sequence) {
    return Slice(sequence, Value::None(), Value::None(), Value::Integer(-1), call.budget);
  };
  if (self.Is(Kind::kString)) return reverse(self);
  const Value list = reverse(Iterate(self, call.budget));
  return list.Sublist(self.Is(Kind::kGenerator) ? Kind::kList : Kind::kGenerator, 0,
                      list.items().size());
}

Value Items(const Value& self, const Call& call) {
  call.Bind();
  if (self.Is(Kind::kUndefined)) return ListBuilder(call.budget).Finish(Kind::kGenerator);
  if (!self.Is(Kind::kDict)) self.Reject("a dict");
  const Value items = self.object<Dict>().View(Kind::kDictItems);
  return items.Sublist(Kind::kGenerator, 0, items.items().size());
}

Value Join(const Value& self, const Call& call) {
  const auto [between, attribute] = call.Bind("d", "attribute");
  const Value text = ToString(between.value != nullptr ? *between.value : Value(), call.budget);
  const Value parts = Keys(self, attribute.OrNone(), true, call.budget);
  StringBuilder out(call.budget);
  for (std::string_view separator; const Value& part : parts.items()) {
    out.Append(std::exchange(separator, text.string()));
    Print(part, out);
  }
  return std::move(out).Finish();
}

// The attribute may be several, separated by commas.
Value SortFilter(const Value& self, const Call& call) {
  const auto [reverse, case_sensitive, attribute] =
      call.Bind("reverse", "case_sensitive", "attribute");
  Budget& budget = call.budget;
  const Value list = Iterate(self, budget);
  ListBuilder columns(budget);
  if (attribute.OrNone().Is(Kind::kString)) {
    const Value names = Split(attribute.Required(), Value::Borrow(","), -1, Side::kLeft, budget);
    for (const Value& name : names.items()) {
      columns.Add(Keys(list, name, case_sensitive.IsTrue(), budget));
    }
  } else {
    columns.Add(Keys(list, attribute.OrNone(), case_sensitive.IsTrue(), budget));
  }
  const Value table = std::move(columns).Finish();
  ListBuilder rows(budget);
  for (std::size_t i = 0; i < list.items().size(); ++i) {
    rows.Add(Transform(table, budget, [i](const Value& column) { return column.items()[i]; }));
  }
  return Sort(list.items(), std::move(rows).Finish().items(), reverse.IsTrue(), budget);
}

Value DictSort(const Value& self, const Call& call) {
  const auto [case_sensitive, by, reverse] = call.Bind("case_sensitive", "by", "reverse");
  if (!self.Is(Kind::kDict)) self.Reject("a dict");
  const std::string_view part = by.IsSet() ? by.Required().string() : "key";
  if (part != "key" && part != "value") throw Error("'dictsort' sorts by 'key' or 'value'");
  const Value pairs = self.object<Dict>().View(Kind::kDictItems);
  const Value keys =
      Keys(pairs, Value::Integer(part == "key" ? 0 : 1), case_sensitive.IsTrue(), call.budget);
  return Sort(pairs.items(), keys.items(), reverse.IsTrue(), call.budget);
}

Value Unique(const Value& self, const Call& call) {
  const auto [case_sensitive, attribute] = call.Bind("case_sensitive", "attribute");
  const Value list = Iterate(self, call.budget);
  const Value keys = Keys(list, attribute.OrNone(), case_sensitive.IsTrue(), call.budget);
  Dict seen(call.budget);
  ListBuilder out(call.budget);
  for (std::size_t i = 0; i < list.items().size(); ++i) {
    if (seen.Find(keys.items()[i]) != nullptr) continue;
    seen.Set(keys.items()[i], Value());
    out.Add(list.items()[i]);
  }
  return std::move(out).Finish(Kind::kGenerator);
}

template <Operator kBeats>
Value Extreme(const Value& self, const Call& call) {
  const auto [case_sensitive, attribute] = call.Bind("case_sensitive", "attribute");
  const Value list = Iterate(self, call.budget);
  if (!list.IsTrue()) return {};
  const Value keys = Keys(list, attribute.OrNone(), case_sensitive.IsTrue(), call.budget);
  std::size_t best = 0;
  for (std::size_t i = 1; i < list.items().size(); ++i) {
    if (Apply(kBeats, keys.items()[i], keys.items()[best], call.budget).IsTrue()) best = i;
  }
  return list.items()[best];
}

Value Sum(const Value& self, const Call& call) {
  const auto [attribute, start] = call.Bind("attribute", "start");
  Value sum = start.value != nullptr ? *start.value : Value::Integer(0);
  if (sum.Is(Kind::kString)) sum.Reject("a number or a list");
  const Value terms = Keys(self, attribute.OrNone(), true, call.budget);
  for (const Value& term : terms.items()) sum = Apply(Operator::kAdd, sum, term, call.budget);
  return sum;
}

constexpr NamedBuiltin kSequenceFilters[] = {
    {"map", Map},
    {"select", Select<true, false>},
    {"reject", Select<false, false>},
    {"selectattr", Select<true, true>},
    {"rejectattr", Select<false, true>},
    {"length", LengthFilter},
    {"count", LengthFilter},
    {"list", List},
    {"first", First},
    {"last", Last},
    {"reverse", Reverse},
    {"items", Items},
    {"join", Join},
    {"sort", SortFilter},
    {"dictsort", DictSort},
    {"unique", Unique},
    {"min", Extreme<Operator::kLess>},
    {"max", Extreme<Operator::kGreater>},
    {"sum", Sum},
};

}  // namespace

std::span<const NamedBuiltin> SequenceFilters() { return kSequenceFilters; }

}  // namespace lockstep::jinja
