#include "protocol/chat/custom_tools.h"

#include <memory>
#include <utility>

#include <fmt/format.h>

#include "base/json.h"
#include "protocol/chat/chat_fields.h"
#include "protocol/chat/turn.h"

namespace lockstep {
namespace {

constexpr const char* kCustomInput = "input";

void SetStringParameter(const char* parameter, Json schema, ToolDefinition& tool) {
  tool.own_parameters =
      std::make_shared<const Json>(Json{{"type", "object"},
                                        {"properties", {{parameter, std::move(schema)}}},
                                        {"required", Json::array({parameter})},
                                        {"additionalProperties", false}});
  tool.parameters = Field(*tool.own_parameters);
}

}  // namespace

// A schema can state a regular expression. The model reads any other grammar as a description.
ToolDefinition ReadCustomTool(std::string name, const Field& tool, const Field& grammar) {
  Json input = {{"type", "string"}};
  const auto definition = grammar["definition"].String();
  if (definition && grammar["syntax"].String() == "regex") {
    input["pattern"] = fmt::format("^(?:{})$", *definition);
  } else if (definition) {
    input["description"] = fmt::format("Text that follows this grammar:\n{}", *definition);
  }
  ToolDefinition function = ReadFlatTool(std::move(name), tool, Field::At("parameters"));
  SetStringParameter(kCustomInput, std::move(input), function);
  function.custom = true;
  return function;
}

void TakeOneString(const char* parameter, ToolDefinition& tool) {
  SetStringParameter(parameter, {{"type", "string"}}, tool);
}

std::string CustomArguments(std::string_view input) {
  return SpacedJson(Json{{kCustomInput, input}});
}

std::string CustomInput(const std::string& arguments) {
  try {
    return Field(*ParseBody(arguments))[kCustomInput].RequiredString();
  } catch (const Error&) {
    return arguments;
  }
}

}  // namespace lockstep
