#include "protocol/dialects/shared/structural_tag.h"

#include <fmt/format.h>

#include "protocol/parsers/json_text.h"

namespace lockstep::structural {
namespace {

std::string Group(const char* type, const std::vector<std::string>& formats) {
  return fmt::format(R"({{"type":"{}","elements":[{}]}})", type, fmt::join(formats, ","));
}

// The members that both kinds of repeated tags have.
std::string TagMembers(const AllowedCalls& allowed, const CallTag& call, bool at_least_one) {
  std::vector<std::string> tags;
  tags.reserve(allowed.tools.size());
  for (const Tool& tool : allowed.tools) tags.push_back(call(tool));
  return fmt::format(R"("tags":[{}],"at_least_one":{},"stop_after_first":{})", fmt::join(tags, ","),
                     at_least_one, !allowed.parallel);
}

}  // namespace

std::string Quoted(std::string_view text) { return '"' + EscapeJson(text) + '"'; }

std::string Text(std::string_view text) {
  return fmt::format(R"({{"type":"const_string","value":{}}})", Quoted(text));
}

std::string Pattern(std::string_view regex) {
  return fmt::format(R"({{"type":"regex","pattern":{}}})", Quoted(regex));
}

std::string Sequence(const std::vector<std::string>& formats) { return Group("sequence", formats); }
std::string Either(const std::vector<std::string>& formats) { return Group("or", formats); }

std::string Optional(std::string_view format) {
  return fmt::format(R"({{"type":"optional","content":{}}})", format);
}

std::string Tag(std::string_view begin, std::string_view format, std::string_view end) {
  return fmt::format(R"({{"type":"tag","begin":{},"content":{},"end":{}}})", Quoted(begin), format,
                     Quoted(end));
}

std::string Value(std::string_view schema, std::string_view also) {
  return fmt::format(R"({{"type":"json_schema","json_schema":{},"also":{}}})", schema,
                     also.empty() ? "null" : also);
}

std::string Arguments(const Tool& tool, std::string_view style) {
  return fmt::format(R"({{"type":"json_schema","style":"{}","json_schema":{}}})", style,
                     tool.schema);
}

std::string ProseWithout(std::string_view openers) {
  const std::string first = fmt::format(R"([^{} \t\r\n])", openers);
  return Sequence({Pattern(first), kAnyText});
}

std::string BareJsonCall(const Tool& tool) {
  return Tag(BareJsonOpening(tool), Arguments(tool), "}");
}

std::string BareJsonOpening(const Tool& tool) {
  return fmt::format(R"({{"name": {}, "parameters": )", Quoted(tool.name));
}

std::string ListOfCalls(const AllowedCalls& allowed, const CallTag& call, const CallList& list) {
  std::string calls =
      fmt::format(R"({{"type":"tags_with_separator","separator":{},{}}})", Quoted(list.separator),
                  TagMembers(allowed, call, /*at_least_one=*/true));
  if (list.open.empty() && list.close.empty()) return calls;
  return Sequence({Text(list.open), calls, Text(list.close)});
}

std::string CallsAmongText(const AllowedCalls& allowed, const CallTag& call,
                           std::string_view trigger, std::string_view excluded) {
  return fmt::format(R"({{"type":"triggered_tags","triggers":[{}],"excludes":[{}],{}}})",
                     Quoted(trigger), excluded.empty() ? "" : Quoted(excluded),
                     TagMembers(allowed, call, /*at_least_one=*/false));
}

std::string TextThenTag(std::string_view tag, std::string_view trigger, std::string_view excluded) {
  return fmt::format(
      R"({{"type":"triggered_tags","triggers":[{}],"excludes":[{}],"tags":[{}],"stop_after_first":true}})",
      Quoted(trigger), excluded.empty() ? "" : Quoted(excluded), tag);
}

}  // namespace lockstep::structural
