#include "text/jinja/globals.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <memory>
#include <string>
#include <utility>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/print.h"
#include "text/prompt_date.h"

namespace lockstep::jinja {
namespace {

constexpr Int kMaxRange = 100'000;  // As in Jinja's sandbox.

Value Range(const Call& call) {
  const auto [first, second, third] = call.Bind("", "", "");
  const Int start = second.value != nullptr ? first.IntegerOr(0) : 0;
  const Int stop = second.IntegerOr(first.Required().integer());
  const Int step = third.IntegerOr(1);
  if (step == 0) throw Error("the step of a range is zero");
  const Int count = (stop - start + step - (step > 0 ? 1 : -1)) / step;
  if (count > kMaxRange) throw Error("a range has more than {} items", kMaxRange);
  ListBuilder items(call.budget);
  for (Int i = 0; i < count; ++i) items.Add(Value::Integer(start + i * step));
  return std::move(items).Finish(Kind::kRange);
}

Value MakeDict(const Call& call) {
  if (call.positional.size() > 1) throw Error("'{}' takes at most one mapping", call.callee);
  Dict dict(call.budget);
  for (const Value& source : call.positional) {
    const Value pairs = source.Is(Kind::kDict) ? source.object<Dict>().View(Kind::kDictItems)
                                               : Iterate(source, call.budget);
    for (const Value& item : pairs.items()) {
      const Value pair = Unpack(item, 2, call.budget);
      dict.Set(pair.items()[0], pair.items()[1]);
    }
  }
  for (const auto& [name, value] : call.keywords) dict.Set(Value::Borrow(name), value);
  return std::move(dict).Finish();
}

Value StrftimeNow(const Call& call) {
  const std::tm now = PromptDate();
  StringBuilder out(call.budget);
  std::string_view rest = call.Only("format").string();
  for (std::size_t at = 0; (at = rest.find('%')) != std::string_view::npos;) {
    out.Append(rest.substr(0, at));
    const std::size_t size = rest.substr(at).starts_with("%-") ? 3 : 2;
    const std::string field(rest.substr(at, size));
    rest.remove_prefix(at + field.size());
    if (field == "%z" || field == "%Z") continue;  // Python's datetime.now() has no zone.
    std::array<char, 64> text{};
    if (field.size() < size ||
        field.find_last_of("aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyY%") != size - 1) {
      throw Error("the date format '{}' is not supported", Excerpt(field));
    }
    call.budget.Spend(8);
    out.Append({text.data(), std::strftime(text.data(), text.size(), field.c_str(), &now)});
  }
  out.Append(rest);
  return std::move(out).Finish();
}

}  // namespace

Value Globals::Find(std::string_view name) {
  for (const std::string_view known : {"range", "dict", "namespace", "raise_exception",
                                       "strftime_now", "cycler", "joiner", "lipsum"}) {
    if (name == known) return Value::Function(name);
  }
  return Value::Undefined(name);
}

Value Globals::Invoke(const Value& function, const Call& call) {
  const std::string_view name = function.name();
  if (name == "range") return Range(call);
  if (name == "dict") return MakeDict(call);
  if (name == "strftime_now") return StrftimeNow(call);
  if (name == "raise_exception") {
    const Value message = ToString(call.Only("message"), call.budget);
    throw Error("{}", Excerpt(message.string(), 1000));
  }
  if (name != "namespace") throw Error("the function '{}' is not supported", name);

  const Value attributes = MakeDict(call);
  const std::shared_ptr<void> unowned(std::shared_ptr<void>(),
                                      &namespaces_.emplace_back(call.budget));
  Value space = Value::Object(Kind::kNamespace, unowned, 0);
  for (const auto& [key, value] : attributes.object<Dict>().entries())
    SetAttribute(space, key, value);
  return space;
}

void SetAttribute(const Value& space, const Value& name, Value value) {
  if (!space.Is(Kind::kNamespace)) space.Reject("a namespace to assign to");
  if (name.string().starts_with('_')) {
    throw Error("the attribute '{}' may not start with an underscore", Excerpt(name.string()));
  }
  space.object<Dict>().Set(name, std::move(value));
}

}  // namespace lockstep::jinja
