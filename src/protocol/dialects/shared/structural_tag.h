#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/dialects/markup.h"

// Builds the formats of a structural tag, which grammar/constraint.h lists. Each result is JSON
// text, and so is each argument that is a format.
namespace lockstep::structural {

inline constexpr const char* kAnyText = R"({"type":"any_text"})";

// `text` as a JSON string.
std::string Quoted(std::string_view text);

std::string Text(std::string_view text);
std::string Pattern(std::string_view regex);
std::string Sequence(const std::vector<std::string>& formats);
std::string Either(const std::vector<std::string>& formats);
std::string Optional(std::string_view format);
std::string Tag(std::string_view begin, std::string_view format, std::string_view end);

// A JSON value that satisfies `schema`, and `also` if that is not empty. Both are JSON text.
std::string Value(std::string_view schema, std::string_view also = {});

// Arguments that the tool's schema allows, written in one of the styles of `json_schema`.
std::string Arguments(const Tool& tool, std::string_view style = "json");

// Any text whose first character is neither white space nor one of `openers`, which are written as
// in a character class.
std::string ProseWithout(std::string_view openers);

// Gives the Tag() for a call of one tool.
using CallTag = std::function<std::string(const Tool&)>;

// The CallTag for {"name": NAME, "parameters": ARGUMENTS}, and its text before the arguments.
std::string BareJsonCall(const Tool& tool);
std::string BareJsonOpening(const Tool& tool);

// One call or more, and no other text than that of `list`.
std::string ListOfCalls(const AllowedCalls& allowed, const CallTag& call, const CallList& list);

// Free text in which `trigger` always begins a call. Unless it is empty, `excluded` never occurs in
// that text.
std::string CallsAmongText(const AllowedCalls& allowed, const CallTag& call,
                           std::string_view trigger, std::string_view excluded);

// Likewise, but the text ends with the one `tag`, if that comes.
std::string TextThenTag(std::string_view tag, std::string_view trigger, std::string_view excluded);

}  // namespace lockstep::structural
