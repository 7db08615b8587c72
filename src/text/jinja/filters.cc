#include "text/jinja/filters.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/format.h"
#include "text/jinja/numbers.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/sequence_filters.h"
#include "text/jinja/strings.h"

namespace lockstep::jinja {
namespace {

Value Default(const Value& self, const Call& call) {
  const auto [fallback, boolean] = call.Bind("default_value", "boolean");
  if (!self.Is(Kind::kUndefined) && (self.IsTrue() || !boolean.IsTrue())) return self;
  return fallback.value != nullptr ? *fallback.value : Value::Borrow("");
}

Value String(const Value& self, const Call& call) {
  call.Bind();
  return ToString(self, call.budget);
}

Value Safe(const Value& self, const Call& call) { return String(self, call).WithMarkup(true); }

Value EscapeFilter(const Value& self, const Call& call) {
  return Escape(String(self, call), call.budget);
}

Value Trim(const Value& self, const Call& call) {
  return Strip(ToString(self, call.budget), call.Bind("chars")[0].OrNone(), Side::kBoth,
               call.budget);
}

template <Case kCase>
Value CaseFilter(const Value& self, const Call& call) {
  return ChangeCase(String(self, call), kCase, call.budget);
}

// Unlike str.title, it starts a word only after white space, a hyphen or an opening bracket.
Value Title(const Value& self, const Call& call) {
  const Value text = String(self, call);
  const auto separates = [](std::string_view character) {
    return IsSpace(Decode(character)) || character.find_first_of("-({[<") == 0;
  };
  call.budget.Spend(text.string().size());
  StringBuilder out(call.budget);
  for (std::string_view rest = text.string(); !rest.empty();) {
    const std::string_view initial = PopFront(rest);
    out.AppendFor(initial, ChangeCase(initial, Case::kUpper));
    if (separates(initial)) continue;
    const std::string_view tail = rest;
    for (std::string_view next = rest; !next.empty() && !separates(PopFront(next));) rest = next;
    const std::string_view letters = tail.substr(0, tail.size() - rest.size());
    out.AppendFor(letters, ChangeCase(letters, Case::kLower));
  }
  return std::move(out).Finish();
}

Value ReplaceFilter(const Value& self, const Call& call) {
  const auto [from, to, limit] = call.Bind("old", "new", "count");
  Budget& budget = call.budget;
  return Replace(ToString(self, budget).string(), ToString(from.Required(), budget).string(),
                 ToString(to.Required(), budget).string(), limit.IsSet() ? limit.IntegerOr(-1) : -1,
                 budget);
}

// A string as it is, or a number of spaces.
Value Indentation(const Value& width, Budget& budget) {
  if (width.Is(Kind::kString)) return width;
  return Apply(Operator::kMultiply, Value::Borrow(" "), width, budget);
}

Value Indent(const Value& self, const Call& call) {
  const auto [width, first, blank] = call.Bind("width", "first", "blank");
  const Value indent =
      Indentation(width.IsSet() ? width.Required() : Value::Integer(4), call.budget);
  const Value lines = SplitLines(self.Concat("\n", call.budget), false, call.budget);
  StringBuilder out(call.budget);
  for (bool later = false; const Value& line : lines.items()) {
    if (later) out.Append("\n");
    if (later ? blank.IsTrue() || line.IsTrue() : first.IsTrue()) out.Append(indent.string());
    out.Append(line.string());
    later = true;
  }
  return std::move(out).Finish().WithMarkup(self.markup());
}

Value Format(const Value& self, const Call& call) {
  const Value pattern = ToString(self, call.budget);
  if (call.keywords.empty()) {
    ListBuilder arguments(call.budget);
    arguments.Extend(call.positional);
    return FormatPercent(pattern, std::move(arguments).Finish(Kind::kTuple), call.budget);
  }
  if (!call.positional.empty()) throw Error("'format' takes positions or keywords, not both");
  return FormatPercent(pattern, call.KeywordDict(), call.budget);
}

Value ToJson(const Value& self, const Call& call) {
  const auto [ensure_ascii, indent, separators, sort_keys] =
      call.Bind("ensure_ascii", "indent", "separators", "sort_keys");
  JsonStyle style{.ensure_ascii = ensure_ascii.IsTrue(), .sort_keys = sort_keys.IsTrue()};
  Value indentation;
  if (indent.IsSet()) {
    indentation = Indentation(indent.Required(), call.budget);
    style.indent = indentation.string();
    style.item_separator = ",";
  }
  Value pair;
  if (separators.IsSet()) {
    pair = Unpack(separators.Required(), 2, call.budget);
    style.item_separator = pair.items()[0].string();
    style.key_separator = pair.items()[1].string();
  }
  StringBuilder out(call.budget);
  PrintJson(self, style, out);
  return std::move(out).Finish();
}

std::optional<double> ToDouble(const Value& value, Budget& budget) {
  if (value.Is(Kind::kUndefined)) value.Reject("a number");
  if (value.IsNumber()) return value.number();
  if (!value.Is(Kind::kString)) return {};
  budget.Spend(value.string().size());
  return ParseFloat(value.string());
}

Value ToFloat(const Value& self, const Call& call) {
  const auto [fallback] = call.Bind("default");
  if (const std::optional<double> number = ToDouble(self, call.budget))
    return Value::Float(*number);
  return fallback.value != nullptr ? *fallback.value : Value::Float(0);
}

Value ToInt(const Value& self, const Call& call) {
  const auto [fallback, base] = call.Bind("default", "base");
  if (base.IntegerOr(10) < 2 || base.IntegerOr(10) > 36) throw Error("the base must be 2 to 36");
  if (self.IsInteger()) return Value::Integer(self.integer());
  if (self.Is(Kind::kString)) {
    call.budget.Spend(self.string().size());
    if (const auto exact = ParseInteger(self.string(), base.IntegerOr(10))) {
      return Value::Integer(*exact);
    }
  }
  const std::optional<double> number = ToDouble(self, call.budget);
  if (number && !std::isnan(*number)) return Value::Integer(Truncate(Value::Float(*number)));
  return fallback.value != nullptr ? *fallback.value : Value::Integer(0);
}

Value Abs(const Value& self, const Call& call) {
  call.Bind();
  if (self.IsInteger()) return Value::Integer(std::max(self.integer(), -self.integer()));
  return Value::Float(std::abs(self.number()));
}

Value Round(const Value& self, const Call& call) {
  const auto [precision, argument] = call.Bind("precision", "method");
  const Int digits = precision.IntegerOr(0);
  if (digits < 0 || digits > 20) throw Error("'round' supports a precision from 0 to 20");
  const std::string_view method = argument.IsSet() ? argument.Required().string() : "common";
  if (method == "common") {
    if (self.IsInteger()) return Value::Integer(self.integer());
    // Like Python, round the exact decimal expansion.
    return Value::Float(
        *ParseFloat(fmt::format("{:.{}f}", self.number(), static_cast<int>(digits))));
  }
  if (method != "ceil" && method != "floor")
    throw Error("the method must be common, ceil or floor");
  const double scale = std::pow(10, static_cast<int>(digits));
  const double scaled = self.number() * scale;
  const Int whole =
      Truncate(Value::Float(method == "ceil" ? std::ceil(scaled) : std::floor(scaled)));
  return Value::Float(static_cast<double>(whole) / scale);
}

constexpr NamedBuiltin kFilters[] = {
    {"default", Default},
    {"d", Default},
    {"string", String},
    {"safe", Safe},
    {"escape", EscapeFilter},
    {"e", EscapeFilter},
    {"trim", Trim},
    {"lower", CaseFilter<Case::kLower>},
    {"upper", CaseFilter<Case::kUpper>},
    {"capitalize", CaseFilter<Case::kCapitalize>},
    {"title", Title},
    {"replace", ReplaceFilter},
    {"indent", Indent},
    {"format", Format},
    {"tojson", ToJson},
    {"float", ToFloat},
    {"int", ToInt},
    {"abs", Abs},
    {"round", Round},
};

}  // namespace

Builtin FindFilter(std::string_view name) {
  const Builtin filter = FindIn(kFilters, name);
  return filter != nullptr ? filter : FindIn(SequenceFilters(), name);
}

}  // namespace lockstep::jinja
