#include "protocol/dialects/shared/python_calls.h"

#include "base/error.h"
#include "base/json.h"
#include "protocol/dialects/shared/structural_tag.h"
#include "text/python_literal.h"

namespace lockstep {

std::string PythonCallTag(const Tool& tool) {
  if (!IsCallName(tool.name)) {
    throw RequestError("tools",
                       "This model writes calls in Python, where {} cannot be a name. Use only "
                       "letters, digits, underscores, hyphens and dots.",
                       Quote(tool.name));
  }
  return structural::Tag(tool.name, structural::Arguments(tool, "python"), "");
}

void WritePythonCall(const PastCall& call, PromptText& out) {
  std::string arguments;
  if (!call.arguments.is_object()) {
    arguments = PythonLiteral(call.arguments);
  } else {
    for (const auto& [key, value] : call.arguments.get_ref<const Json::object_t&>()) {
      arguments.append(arguments.empty() ? "" : ", ").append(key).append("=");
      arguments += PythonLiteral(value);
    }
  }
  out.Append(call.name, Author::kModel).Append("(").Append(arguments, Author::kModel).Append(")");
}

}  // namespace lockstep
