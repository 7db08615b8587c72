#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/chat/conversation.h"
#include "protocol/dialect.h"
#include "protocol/parsers/parameter_types.h"
#include "protocol/requests/field.h"

namespace lockstep {

inline constexpr std::string_view kAnyArguments = R"({"type":"object"})";

struct Tool {
  std::string name;
  std::string schema;  // The schema of its arguments, as JSON text.
  bool strict = false;
};

// What a request lets the model call.
struct ToolUse {
  using Choice = ToolChoice::Mode;

  Choice choice = Choice::kNone;
  std::vector<Tool> tools;  // Those that the choice allows.
  bool parallel = true;
  bool bound = false;  // A grammar enforces the markup and the schemas of calls.
  std::shared_ptr<const ParameterTypes> types;

  bool forced() const { return choice == Choice::kRequired || choice == Choice::kNamed; }
};

// Reads a function's name, and refuses one that no markup could carry. Throws RequestError.
std::string_view ReadToolName(const Field& field);

// Checks the tools that `choice` allows, and decides whether a grammar enforces them. Throws
// RequestError.
ToolUse ChooseToolUse(std::span<const ToolDefinition> tools, const ToolChoice& choice,
                      const Dialect& dialect);

}  // namespace lockstep
