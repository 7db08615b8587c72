#include "protocol/chat/tool_use.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/json.h"
#include "protocol/replies/json_writer.h"
#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

using Choice = ToolUse::Choice;

void CheckToolName(std::string_view name, const Field& field) {
  field.CheckShortText(name);
  const auto breaks = [](unsigned char c) { return c <= ' ' || c == '<' || c == '>'; };
  if (std::ranges::any_of(name, breaks)) field.Refuse("must have no blanks or angle brackets.");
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
    for (const Field& keyword : parameters.Members(limit::kListItems)) {
      json.Key(keyword.key()).Raw(keyword.Dump());
    }
  });
}

}  // namespace

std::string_view ReadToolName(const Field& field) {
  const std::string& name = field.RequiredString();
  CheckToolName(name, field);
  return name;
}

ToolUse ChooseToolUse(std::span<const ToolDefinition> tools, const ToolChoice& choice,
                      const Dialect& dialect) {
  ToolUse use{.choice = choice.mode.value_or(tools.empty() ? Choice::kNone : Choice::kAuto),
              .parallel = choice.parallel};
  if (use.choice == Choice::kNone) return use;
  const Field choice_field = Field::At("tool_choice");
  if (tools.empty()) choice_field.Refuse("needs `tools`.");
  if (use.choice == Choice::kAuto && !dialect.auto_tool_choice) {
    choice_field.Refuse(
        "is \"auto\", which needs a server started with --enable-auto-tool-choice, and with "
        "--tool-call-parser unless its template shows one.");
  }

  const bool named = use.choice == Choice::kNamed;
  auto types = std::make_shared<ParameterTypes>();
  const Json no_parameters;
  std::set<std::string_view> names;
  for (const ToolDefinition& tool : tools) {
    CheckToolName(tool.name, tool.name_field);
    if (!names.insert(tool.name).second) tool.name_field.Refuse("repeats {}.", Quote(tool.name));
    if (named && tool.name != choice.name) continue;
    const bool strict =
        tool.strict.value_or(false) || dialect.strictness == ToolStrictness::kParameter;
    use.tools.push_back({tool.name, ReadSchema(tool.parameters, strict), strict});
    types->Add(tool.name, tool.parameters ? tool.parameters.json() : no_parameters, strict);
  }
  if (use.tools.empty()) {
    choice_field.Refuse("names {}, which is not in `tools`.", Quote(choice.name));
  }
  use.parallel = use.parallel && !named;
  use.bound = use.forced() || dialect.strictness == ToolStrictness::kFunction ||
              (dialect.strictness != ToolStrictness::kNever &&
               std::ranges::any_of(use.tools, &Tool::strict));
  use.types = std::move(types);
  return use;
}

}  // namespace lockstep
