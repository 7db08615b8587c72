#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/dialect.h"
#include "protocol/field.h"
#include "protocol/parsers/parameter_types.h"

namespace lockstep {

inline constexpr std::string_view kAnyArguments = R"({"type":"object"})";

struct Tool {
  std::string name;
  std::string schema;  // Of its arguments, as JSON text.
  bool strict = false;
};

// What a request lets the model call.
struct ToolUse {
  enum class Choice { kNone, kAuto, kRequired, kNamed };

  Choice choice = Choice::kNone;
  std::vector<Tool> tools;  // Those that the choice leaves.
  bool parallel = true;
  bool bound = false;  // A grammar is to hold calls to their markup and schemas.
  std::shared_ptr<const ParameterTypes> types;

  bool forced() const { return choice == Choice::kRequired || choice == Choice::kNamed; }
};

// A function's name. Throws RequestError.
std::string_view ReadToolName(const Field& field);

// Reads a chat request's `tools`, `tool_choice` and `parallel_tool_calls`. Throws RequestError.
ToolUse ReadToolUse(const Field& body, const Dialect& dialect);

}  // namespace lockstep
