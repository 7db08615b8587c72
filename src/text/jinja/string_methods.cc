#include "text/jinja/string_methods.h"

#include <optional>
#include <utility>

#include "base/error.h"
#include "text/jinja/access.h"
#include "text/jinja/format.h"
#include "text/jinja/strings.h"

namespace lockstep::jinja {
namespace {

// The part of `self` that a method's `start` and `end` select; nothing if it starts past its end.
std::optional<std::string_view> Window(const Value& self, const Argument& start,
                                       const Argument& end, Budget& budget) {
  if (!start.IsSet() && !end.IsSet()) return self.string();
  const Value none = Value::None();
  const Int first = start.IsSet() ? start.IntegerOr(0) : 0;
  const Int size = Length(self, budget);
  if ((first < 0 ? first + size : first) >
      Int{Length(Slice(self, none, end.OrNone(), none, budget), budget)}) {
    return {};
  }
  return Slice(self, start.OrNone(), end.OrNone(), none, budget).string();
}

bool HasAffix(std::string_view text, std::string_view affix, Side side, Budget& budget) {
  budget.Scan(affix.size());
  return side == Side::kLeft ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side kSide>
Value MatchAffix(const Value& self, const Call& call) {
  const auto [argument, start, end] = call.Bind("affix", "start", "end");
  const Value& affixes = argument.Required();
  const auto text = Window(self, start, end, call.budget);
  for (const Value& affix : affixes.Is(Kind::kTuple) ? affixes.items() : std::span(&affixes, 1)) {
    if (text && HasAffix(*text, affix.string(), kSide, call.budget)) return Value::Bool(true);
  }
  return Value::Bool(false);
}

template <Side kSide>
Value RemoveAffix(const Value& self, const Call& call) {
  const std::string_view text = self.string();
  const std::string_view affix = call.Only("affix").string();
  if (!HasAffix(text, affix, kSide, call.budget)) return self;
  return self.Substring(
      text.substr(kSide == Side::kLeft ? affix.size() : 0, text.size() - affix.size()));
}

template <Side kSide>
Value StripMethod(const Value& self, const Call& call) {
  return Strip(self, call.Bind("chars")[0].OrNone(), kSide, call.budget);
}

template <Side kSide>
Value SplitMethod(const Value& self, const Call& call) {
  const auto [separator, limit] = call.Bind("sep", "maxsplit");
  return Split(self, separator.OrNone(), limit.IntegerOr(-1), kSide, call.budget);
}

Value SplitLinesMethod(const Value& self, const Call& call) {
  return SplitLines(self, call.Bind("keepends")[0].IsTrue(), call.budget);
}

template <Side kSide>
Value Partition(const Value& self, const Call& call) {
  const Value& separator = call.Only("sep");
  if (!separator.Is(Kind::kString)) separator.Reject("a string");
  const Value parts = Split(self, separator, 1, kSide, call.budget);
  const bool found = parts.items().size() == 2;
  const Value empty = Value::Borrow("");
  ListBuilder result(call.budget);
  result.Add(found || kSide == Side::kLeft ? parts.items().front() : empty);
  result.Add(found ? separator : empty);
  result.Add(found || kSide == Side::kRight ? parts.items().back() : empty);
  return std::move(result).Finish(Kind::kTuple);
}

template <Side kSide>
Value FindMethod(const Value& self, const Call& call) {
  const auto [needle, start, end] = call.Bind("sub", "start", "end");
  const auto find = kSide == Side::kLeft ? Find : FindLast;
  const auto text = Window(self, start, end, call.budget);
  const std::size_t found = text ? find(*text, needle.Required().string(), call.budget) : kNowhere;
  if (found == kNowhere) return Value::Integer(-1);
  const std::size_t offset = text->data() - self.string().data() + found;
  return Value::Integer(Length(self.Substring(self.string().substr(0, offset)), call.budget));
}

template <Side kSide>
Value IndexMethod(const Value& self, const Call& call) {
  Value index = FindMethod<kSide>(self, call);
  if (index.integer() < 0) throw Error("the substring was not found");
  return index;
}

Value CountSubstrings(const Value& self, const Call& call) {
  const auto [needle, start, end] = call.Bind("sub", "start", "end");
  const auto window = Window(self, start, end, call.budget);
  if (!window) return Value::Integer(0);
  const Value text = self.Substring(*window);
  if (needle.Required().string().empty()) return Value::Integer(Length(text, call.budget) + 1);
  return Value::Integer(
      Split(text, needle.Required(), -1, Side::kLeft, call.budget).items().size() - 1);
}

Value ReplaceMethod(const Value& self, const Call& call) {
  const auto [from, to, limit] = call.Bind("old", "new", "count");
  return Replace(self.string(), from.Required().string(), to.Required().string(),
                 limit.IntegerOr(-1), call.budget);
}

Value JoinStrings(const Value& self, const Call& call) {
  const Value list = Iterate(call.Only("iterable"), call.budget);
  StringBuilder out(call.budget);
  for (std::string_view separator; const Value& item : list.items()) {
    out.Append(std::exchange(separator, self.string()));
    out.Append(item.string());
  }
  return std::move(out).Finish();
}

template <Case kCase>
Value CaseMethod(const Value& self, const Call& call) {
  call.Bind();
  return ChangeCase(self, kCase, call.budget);
}

template <Side kTextSide>
Value Justify(const Value& self, const Call& call) {
  const auto [width, argument] = call.Bind("width", "fillchar");
  const Value fill = argument.IsSet() ? argument.Required() : Value::Borrow(" ");
  if (Length(fill, call.budget) != 1) throw Error("the fill must be one character");
  StringBuilder out(call.budget);
  if (kTextSide == Side::kLeft) out.Append(self.string());
  out.Repeat(fill.string(), width.Required().integer() - Length(self, call.budget));
  if (kTextSide == Side::kRight) out.Append(self.string());
  return std::move(out).Finish();
}

// Whether some character is `kWanted`, and the others are either that or `kAllowed`.
template <bool (*kWanted)(char32_t), bool (*kAllowed)(char32_t) = kWanted>
Value Classify(const Value& self, const Call& call) {
  call.Bind();
  bool seen = false;
  for (std::string_view rest = self.string(); !rest.empty();) {
    call.budget.Spend(1);
    const char32_t code = Decode(PopFront(rest));
    if (!kAllowed(code)) return Value::Bool(false);
    seen = seen || kWanted(code);
  }
  return Value::Bool(seen);
}

bool IsNotUpper(char32_t code) { return !IsUpper(code); }
bool IsNotLower(char32_t code) { return !IsLower(code); }
bool IsAlphanumeric(char32_t code) { return IsLetter(code) || IsNumeric(code); }

bool IsDigit(char32_t code) {
  // Python counts ² but not ½, by a property that utf8proc lacks.
  if (IsNumeric(code) && !IsDecimal(code)) {
    throw Error("isdigit is not supported for the character {}", Encode(code));
  }
  return IsDecimal(code);
}

constexpr NamedBuiltin kMethods[] = {
    {"strip", StripMethod<Side::kBoth>},
    {"lstrip", StripMethod<Side::kLeft>},
    {"rstrip", StripMethod<Side::kRight>},
    {"split", SplitMethod<Side::kLeft>},
    {"rsplit", SplitMethod<Side::kRight>},
    {"splitlines", SplitLinesMethod},
    {"partition", Partition<Side::kLeft>},
    {"rpartition", Partition<Side::kRight>},
    {"startswith", MatchAffix<Side::kLeft>},
    {"endswith", MatchAffix<Side::kRight>},
    {"removeprefix", RemoveAffix<Side::kLeft>},
    {"removesuffix", RemoveAffix<Side::kRight>},
    {"find", FindMethod<Side::kLeft>},
    {"rfind", FindMethod<Side::kRight>},
    {"index", IndexMethod<Side::kLeft>},
    {"rindex", IndexMethod<Side::kRight>},
    {"count", CountSubstrings},
    {"replace", ReplaceMethod},
    {"join", JoinStrings},
    {"format", FormatBraces},
    {"lower", CaseMethod<Case::kLower>},
    {"upper", CaseMethod<Case::kUpper>},
    {"capitalize", CaseMethod<Case::kCapitalize>},
    {"title", CaseMethod<Case::kTitle>},
    {"ljust", Justify<Side::kLeft>},
    {"rjust", Justify<Side::kRight>},
    {"isspace", Classify<IsSpace>},
    {"isalpha", Classify<IsLetter>},
    {"isalnum", Classify<IsAlphanumeric>},
    {"isdecimal", Classify<IsDecimal>},
    {"isdigit", Classify<IsDigit>},
    {"islower", Classify<IsLower, IsNotUpper>},
    {"isupper", Classify<IsUpper, IsNotLower>},
    {"casefold", nullptr},
    {"center", nullptr},
    {"encode", nullptr},
    {"expandtabs", nullptr},
    {"format_map", nullptr},
    {"isascii", nullptr},
    {"isidentifier", nullptr},
    {"isnumeric", nullptr},
    {"isprintable", nullptr},
    {"istitle", nullptr},
    {"maketrans", nullptr},
    {"swapcase", nullptr},
    {"translate", nullptr},
    {"zfill", nullptr},
};

}  // namespace

std::span<const NamedBuiltin> StringMethods() { return kMethods; }

}  // namespace lockstep::jinja
