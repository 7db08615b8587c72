#include "text/jinja/format.h"

#include <algorithm>
#include <charconv>
#include <string>
#include <utility>

#include <fmt/printf.h>

#include "base/error.h"
#include "text/jinja/dict.h"
#include "text/jinja/numbers.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace lockstep::jinja {
namespace {

// Copies `rest` up to the first of `stops`. Returns whether there is one.
bool CopyUntil(std::string_view& rest, std::string_view stops, StringBuilder& out) {
  const std::size_t size = std::min(rest.find_first_of(stops), rest.size());
  out.Append(rest.substr(0, size));
  rest.remove_prefix(size);
  return !rest.empty();
}

// `spec` is what follows the percent sign, such as "05.2f".
void Convert(std::string_view spec, const Value& value, StringBuilder& out) {
  if (spec == "s") return Print(value, out);
  if (spec == "r") return PrintRepr(value, out);
  const bool integer = (spec.ends_with('d') || spec.ends_with('i')) && spec.find('.') == kNowhere;
  const bool real = std::string_view("efg").find(spec.back()) != kNowhere;
  // Flags, then at most two digits each of width and precision.
  const std::string_view sizes = spec.substr(spec.find_first_not_of("+-0 "));
  const std::size_t width = sizes.find_first_not_of("0123456789");
  const std::string_view precision = sizes.substr(width, sizes.size() - 1 - width);
  if (!(integer || real) || width > 2 || precision.size() > 3 ||
      (!precision.empty() &&
       (precision[0] != '.' || precision.find_first_not_of("0123456789", 1) != kNowhere))) {
    throw Error("the format '%{}' is not supported", Excerpt(spec));
  }
  const std::string format = fmt::format("%{}", spec);
  out.Append(integer ? fmt::sprintf(format, Truncate(value))
                     : fmt::sprintf(format, value.number()));
}

const Value& FindField(std::string_view field, const Call& call) {
  std::size_t index = 0;
  const auto [end, error] = std::from_chars(field.begin(), field.end(), index);
  if (error == std::errc() && end == field.end() && index < call.positional.size()) {
    return call.positional[index];
  }
  call.budget.Spend(call.keywords.size());
  for (const Call::Keyword& keyword : call.keywords) {
    if (keyword.name == field) return keyword.value;
  }
  throw Error("the field '{{{}}}' has no argument, or is not supported", Excerpt(field));
}

}  // namespace

Value FormatPercent(const Value& pattern, const Value& arguments, Budget& budget) {
  if (pattern.markup()) throw Error("formatting a string marked safe is not supported");
  std::span<const Value> unused =
      arguments.Is(Kind::kTuple) ? arguments.items() : std::span(&arguments, 1);
  StringBuilder out(budget);
  for (std::string_view rest = pattern.string(); CopyUntil(rest, "%", out);) {
    rest.remove_prefix(1);
    const Value* value = nullptr;
    if (rest.starts_with('(') && arguments.Is(Kind::kDict) && rest.find(')') != kNowhere) {
      const std::string_view key = rest.substr(1, rest.find(')') - 1);
      value = arguments.object<Dict>().Find(Value::Borrow(key));
      if (value == nullptr) throw Error("the format has no argument '{}'", Excerpt(key));
      rest.remove_prefix(key.size() + 2);
    }
    const std::size_t end = rest.find_first_not_of("+- .0123456789");
    if (end == kNowhere) throw Error("the format is incomplete");
    const std::string_view spec = rest.substr(0, end + 1);
    rest.remove_prefix(spec.size());
    budget.Spend(spec.size());
    if (spec == "%") {
      out.Append(spec);
      continue;
    }
    if (value == nullptr) {
      if (unused.empty()) throw Error("the format has too few arguments");
      value = unused.data();
      unused = unused.subspan(1);
    }
    Convert(spec, *value, out);
  }
  if (!unused.empty() && !arguments.Is(Kind::kDict)) {
    throw Error("the format has too many arguments");
  }
  return std::move(out).Finish();
}

Value FormatBraces(const Value& pattern, const Call& call) {
  StringBuilder out(call.budget);
  std::size_t next = 0;
  for (std::string_view rest = pattern.string(); CopyUntil(rest, "{}", out);) {
    if (rest.starts_with("{{") || rest.starts_with("}}")) {
      out.Append(rest.substr(0, 1));
      rest.remove_prefix(2);
      continue;
    }
    const std::size_t end = rest.find('}');
    if (end == 0 || end == kNowhere) throw Error("the format has an unmatched brace");
    call.budget.Spend(end);
    Print(FindField(end == 1 ? std::to_string(next++) : rest.substr(1, end - 1), call), out);
    rest.remove_prefix(end + 1);
  }
  return std::move(out).Finish();
}

}  // namespace lockstep::jinja
