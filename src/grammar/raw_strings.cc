#include "grammar/raw_strings.h"

#include <utility>

#include "base/error.h"
#include "grammar/regex.h"
#include "grammar/schema_strings.h"

namespace lockstep::grammar {
namespace {

// A string that could hold kUniqueMark would hide an array with uniqueItems that may stand in its
// place, so that counts as a tag.
std::string PatternOfTags(std::span<const std::string> tags) {
  constexpr std::string_view kSigns = R"(\^$.|?*+()[]{})";
  std::string pattern = R"(\x01)";
  for (const std::string& tag : tags) {
    if (!tag.starts_with('<')) throw Error("The tag '{}' must begin with '<'.", Excerpt(tag));
    pattern += '|';
    for (const char byte : tag) {
      if (kSigns.find(byte) != std::string_view::npos) pattern += '\\';
      pattern += byte;
    }
  }
  return pattern;
}

}  // namespace

RawStrings::RawStrings(std::string closer, std::span<const std::string> tags, RuleSet& rules,
                       Effort& effort)
    : effort_(effort),
      text_({.closer = std::move(closer), .alphabet = CharSet::Of(U"<\x01").Complement()}, rules,
            effort),
      markup_(PatternAutomaton(PatternOfTags(tags), Certainty::kSurely, effort)) {}

Symbol RawStrings::Of(const Conjunction& schemas, const Breadth& breadth) {
  const auto text = [&] {
    return text_.Of(StringAutomaton(schemas, breadth, effort_).Without(markup_, effort_));
  };
  const CountRange length = CommonCount(schemas, &Schema::length);
  if (HasPattern(schemas) || length == CountRange{.min = 1}) return text();
  // Counting would multiply the states that look for markup, so such a string has no "<" at all.
  if (length != CountRange{}) return text_.OfLength(length);
  if (!any_) any_ = text();
  return *any_;
}

}  // namespace lockstep::grammar
