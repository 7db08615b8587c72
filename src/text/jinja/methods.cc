#include "text/jinja/methods.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/error.h"
#include "text/jinja/compare.h"
#include "text/jinja/dict.h"
#include "text/jinja/loop.h"
#include "text/jinja/string_methods.h"

namespace lockstep::jinja {
namespace {

struct BoundMethod {
  Value self;
  const NamedBuiltin* method;
  Lease lease;
};

Value Copy(const Value& self, const Call& call) {
  call.Bind();
  return self;
}

Value Get(const Value& self, const Call& call) {
  const auto [key, fallback] = call.Bind("key", "default");
  const Value* found = self.object<Dict>().Find(key.Required());
  return found != nullptr ? *found : fallback.OrNone();
}

template <Kind kKind>
Value View(const Value& self, const Call& call) {
  call.Bind();
  return self.object<Dict>().View(kKind);
}

Value CountItems(const Value& self, const Call& call) {
  const Value& wanted = call.Only("value");
  return Value::Integer(
      std::count_if(self.items().begin(), self.items().end(),
                    [&](const Value& item) { return Equal(item, wanted, call.budget); }));
}

Value Index(const Value& self, const Call& call) {
  const Value& wanted = call.Only("value");
  for (std::size_t i = 0; i < self.items().size(); ++i) {
    if (Equal(self.items()[i], wanted, call.budget)) return Value::Integer(i);
  }
  throw Error("the value is not in the {}", self.TypeName());
}

Value Cycle(const Value& self, const Call& call) {
  if (call.positional.empty()) throw Error("loop.cycle needs values to cycle through");
  return call.positional[self.object<Loop>().index() % call.positional.size()];
}

constexpr NamedBuiltin kDictMethods[] = {
    {"get", Get},
    {"items", View<Kind::kDictItems>},
    {"keys", View<Kind::kDictKeys>},
    {"values", View<Kind::kDictValues>},
    {"copy", Copy},
    {"fromkeys", nullptr},
};
constexpr NamedBuiltin kListMethods[] = {{"count", CountItems}, {"index", Index}, {"copy", Copy}};
constexpr NamedBuiltin kTupleMethods[] = {{"count", CountItems}, {"index", Index}};
constexpr NamedBuiltin kLoopMethods[] = {{"cycle", Cycle}, {"changed", nullptr}};

std::span<const NamedBuiltin> MethodsOf(const Value& self) {
  if (self.Is(Kind::kString)) return StringMethods();
  if (self.Is(Kind::kDict)) return kDictMethods;
  if (self.Is(Kind::kList)) return kListMethods;
  if (self.IsIndexable()) return kTupleMethods;
  if (self.Is(Kind::kLoop)) return kLoopMethods;
  return {};
}

// These hide a dict's items of the same names. A list has no named items to hide.
constexpr std::string_view kMutatingDictMethods[] = {"clear", "pop", "popitem", "setdefault",
                                                     "update"};

}  // namespace

std::optional<Value> BindMethod(const Value& self, std::string_view name, Budget& budget) {
  for (const std::string_view mutating : kMutatingDictMethods) {
    if (self.Is(Kind::kDict) && name == mutating) return Value::Undefined(mutating);
  }
  for (const NamedBuiltin& method : MethodsOf(self)) {
    if (method.name != name) continue;
    auto bound = std::make_shared<BoundMethod>(BoundMethod{self, &method, Lease(budget)});
    bound->lease.Grow(sizeof(BoundMethod));
    return Value::Object(Kind::kMethod, std::move(bound), self.depth());
  }
  return {};
}

Value CallMethod(const Value& method, const Call& call) {
  const BoundMethod& bound = method.object<BoundMethod>();
  // Markup has versions of its own, which escape their arguments.
  if (bound.method->function == nullptr || bound.self.markup()) {
    throw Error("the method '{}' of {} is not supported", bound.method->name,
                bound.self.markup() ? "a string marked safe" : bound.self.TypeName());
  }
  return bound.method->function(bound.self, call);
}

}  // namespace lockstep::jinja
