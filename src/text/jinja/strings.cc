#include "text/jinja/strings.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <string>
#include <utility>

#include "base/error.h"

namespace lockstep::jinja {
namespace {

std::string Reversed(std::string_view text) { return {text.rbegin(), text.rend()}; }

Value SplitAtSpace(const Value& text, Int limit, Side from, Budget& budget) {
  const auto strip = from == Side::kLeft ? StripLeft : StripRight;
  const auto pop = from == Side::kLeft ? PopFront : PopBack;
  budget.Spend(text.string().size() / 4);
  ListBuilder parts(budget);
  for (std::string_view rest = strip(text.string()); !rest.empty(); rest = strip(rest)) {
    if (limit-- == 0) {
      parts.Add(text.Substring(rest));
      break;
    }
    const std::string_view whole = rest;
    for (std::string_view next = rest; !next.empty() && !IsSpace(Decode(pop(next)));) rest = next;
    parts.Add(text.Substring(
        whole.substr(from == Side::kLeft ? 0 : rest.size(), whole.size() - rest.size())));
  }
  return std::move(parts).Finish();
}

Value SplitAt(const Value& text, std::string_view separator, Int limit, Side from, Budget& budget) {
  if (separator.empty()) throw Error("the separator is empty");
  const std::string_view whole = text.string();
  std::string_view searched = whole;
  std::string mirror;
  std::string mirrored_separator;
  if (from == Side::kRight) {
    budget.Scan(whole.size() + separator.size());
    searched = mirror = Reversed(whole);
    separator = mirrored_separator = Reversed(separator);
  }
  ListBuilder parts(budget);
  for (std::size_t start = 0; start <= whole.size();) {
    const std::size_t found =
        limit-- == 0 ? kNowhere : Find(searched.substr(start), separator, budget);
    const std::size_t size = std::min(found, whole.size() - start);
    parts.Add(text.Substring(
        whole.substr(from == Side::kLeft ? start : whole.size() - start - size, size)));
    start += size + separator.size();
  }
  return std::move(parts).Finish();
}

}  // namespace

// The standard library's search is quadratic on text such as "aaa...".
std::size_t Find(std::string_view text, std::string_view needle, Budget& budget) {
  if (needle.empty()) return 0;
  if (needle.size() > text.size()) return kNowhere;
  const auto* found =
      static_cast<const char*>(memmem(text.data(), text.size(), needle.data(), needle.size()));
  budget.Scan(found == nullptr ? text.size() : found - text.data() + needle.size());
  return found == nullptr ? kNowhere : found - text.data();
}

std::size_t FindLast(std::string_view text, std::string_view needle, Budget& budget) {
  budget.Scan(text.size() + needle.size());
  const std::size_t found = Find(Reversed(text), Reversed(needle), budget);
  return found == kNowhere ? kNowhere : text.size() - found - needle.size();
}

Value Strip(const Value& text, const Value& characters, Side side, Budget& budget) {
  const bool space = characters.Is(Kind::kNone);
  std::set<char32_t> set;
  for (std::string_view rest = space ? "" : characters.string(); !rest.empty();) {
    budget.Spend(1);
    set.insert(Decode(PopFront(rest)));
  }
  std::string_view kept = text.string();
  const auto strip = [&](auto pop) {
    for (std::string_view rest = kept; !rest.empty(); kept = rest) {
      budget.Spend(1);
      const char32_t code = Decode(pop(rest));
      if (!(space ? IsSpace(code) : set.contains(code))) break;
    }
  };
  if (side != Side::kRight) strip(PopFront);
  if (side != Side::kLeft) strip(PopBack);
  return text.Substring(kept);
}

Value Split(const Value& text, const Value& separator, Int limit, Side from, Budget& budget) {
  limit = std::max<Int>(limit, -1);
  Value parts = separator.Is(Kind::kNone) ? SplitAtSpace(text, limit, from, budget)
                                          : SplitAt(text, separator.string(), limit, from, budget);
  if (from == Side::kLeft) return parts;
  ListBuilder ordered(budget);
  for (std::size_t i = parts.items().size(); i-- > 0;) ordered.Add(parts.items()[i]);
  return std::move(ordered).Finish();
}

Value SplitLines(const Value& text, bool keep_ends, Budget& budget) {
  budget.Spend(text.string().size() / 4);
  ListBuilder lines(budget);
  for (std::string_view rest = text.string(); !rest.empty();) {
    const std::string_view whole = rest;
    std::size_t size = 0;
    while (!rest.empty() && !IsLineBreak(Decode(PopFront(rest)))) size = whole.size() - rest.size();
    if (whole.substr(size).starts_with("\r\n")) rest = whole.substr(size + 2);
    lines.Add(text.Substring(whole.substr(0, keep_ends ? whole.size() - rest.size() : size)));
  }
  return std::move(lines).Finish();
}

Value Replace(std::string_view text, std::string_view from, std::string_view to, Int limit,
              Budget& budget) {
  StringBuilder out(budget);
  for (Int done = 0; done != limit; ++done) {
    const std::size_t found = Find(text, from, budget);
    if (found == kNowhere) break;
    out.Append(text.substr(0, found));
    out.Append(to);
    text.remove_prefix(found + from.size());
    if (!from.empty()) continue;
    if (text.empty()) break;
    out.Append(PopFront(text));
  }
  out.Append(text);
  return std::move(out).Finish();
}

Value ChangeCase(const Value& text, Case target, Budget& budget) {
  budget.Spend(text.string().size());
  StringBuilder out(budget);
  out.AppendFor(text.string(), ChangeCase(text.string(), target));
  return std::move(out).Finish().WithMarkup(text.markup());
}

Value Escape(const Value& text, Budget& budget) {
  if (text.markup()) return text;
  static constexpr std::pair<std::string_view, std::string_view> kEntities[] = {
      {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}};
  Value result = text;
  for (const auto& [from, to] : kEntities) result = Replace(result.string(), from, to, -1, budget);
  return result.WithMarkup(true);
}

}  // namespace lockstep::jinja
