#include "protocol/chat/tool_use.h"

#include <algorithm>
#include <set>
#include <utility>

#include "protocol/json_writer.h"
#include "protocol/request_limits.h"

namespace lockstep {
namespace {

using Choice = ToolUse::Choice;

Choice ReadChoice(const Field& field, bool has_tools) {
  if (!field) return has_tools ? Choice::kAuto : Choice::kNone;
  if (!field.is_string()) return Choice::kNamed;
  if (field.String() == "none") return Choice::kNone;
  if (field.String() == "auto") return Choice::kAuto;
  if (field.String() == "required") return Choice::kRequired;
  field.Refuse("must be none, auto, required or a function, not {}.", Quote(*field.String()));
}

// Arguments are an object, whether or not the schema says so.
std::string ReadSchema(const Field& parameters, bool strict) {
  if (!parameters) return R"({"type":"object","properties":{},"additionalProperties":false})";
  if (const Field type = parameters["type"]) {
    if (type.is_string() && type.String() == "object") return parameters.Dump();
    if (strict) type.Refuse("must be \"object\".");
    return std::string(kAnyArguments);
  }
  return WriteObject([&](JsonWriter& json) {
    json.Key("type").String("object");
    for (const auto& [key, value] : parameters.Members(limit::kListItems)) {
      json.Key(key).Raw(value.Dump());
    }
  });
}

}  // namespace

// No format could carry these characters in a name.
std::string_view ReadToolName(const Field& field) {
  const std::string_view name = field.ShortText();
  const auto breaks = [](unsigned char c) { return c <= ' ' || c == '<' || c == '>'; };
  if (std::ranges::any_of(name, breaks)) field.Refuse("must have no blanks or angle brackets.");
  return name;
}

ToolUse ReadToolUse(const Field& body, const Dialect& dialect) {
  const std::vector<Field> tools = body["tools"].Items(limit::kListItems);
  if (body["tools"] && tools.empty()) body["tools"].Refuse("must not be empty. Leave it out.");
  const Field choice = body["tool_choice"];
  ToolUse use{.choice = ReadChoice(choice, !tools.empty()),
              .parallel = body["parallel_tool_calls"].Bool().value_or(true)};
  if (use.choice == Choice::kNone) return use;
  if (tools.empty()) choice.Refuse("needs `tools`.");
  if (use.choice == Choice::kAuto && !dialect.auto_tool_choice) {
    choice.Refuse(
        "is \"auto\", which needs a server started with --enable-auto-tool-choice and "
        "--tool-call-parser.");
  }

  const bool named = use.choice == Choice::kNamed;
  const std::string_view chosen = named ? choice["function"]["name"].ShortText() : "";
  auto types = std::make_shared<ParameterTypes>();
  std::set<std::string_view> names;
  for (const Field& tool : tools) {
    const Field function = tool["function"];
    const std::string_view name = ReadToolName(function["name"]);
    if (!names.insert(name).second) function["name"].Refuse("repeats {}.", Quote(name));
    if (named && name != chosen) continue;
    const bool strict = function["strict"].Bool().value_or(false) ||
                        dialect.strictness == ToolStrictness::kParameter;
    const Field parameters = function["parameters"];
    use.tools.push_back({std::string(name), ReadSchema(parameters, strict), strict});
    if (parameters) types->Add(name, parameters.json());
  }
  if (use.tools.empty()) choice.Refuse("names {}, which is not in `tools`.", Quote(chosen));
  use.parallel = use.parallel && !named;
  use.bound = use.forced() || dialect.strictness == ToolStrictness::kFunction ||
              (dialect.strictness != ToolStrictness::kNever &&
               std::ranges::any_of(use.tools, &Tool::strict));
  use.types = std::move(types);
  return use;
}

}  // namespace lockstep
