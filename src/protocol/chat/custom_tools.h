#pragma once

#include <string>
#include <string_view>

#include "protocol/chat/conversation.h"
#include "protocol/requests/field.h"

// OpenAI's custom tools take free text. The model knows each as a function with one string.
namespace lockstep {

// `tool` has the description, and `grammar` the `syntax` and `definition` of the text, if there are
// any. Throws RequestError.
ToolDefinition ReadCustomTool(std::string name, const Field& tool, const Field& grammar);

// Gives `tool` one parameter, a string that is required.
void TakeOneString(const char* parameter, ToolDefinition& tool);

// The function's arguments for a custom tool's text.
std::string CustomArguments(std::string_view input);

// The reverse. Arguments that do not hold the string are passed on as they are, for the tool to
// judge.
std::string CustomInput(const std::string& arguments);

}  // namespace lockstep
