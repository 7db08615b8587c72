#include "protocol/chat/tool_text.h"

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "protocol/chat/harmony_tools.h"

namespace lockstep {
namespace {

void WriteXmlParameters(const Json& arguments, PromptText& out) {
  if (!arguments.is_object()) {
    out.Append(SpacedJson(arguments), Author::kModel).Append("\n");
    return;
  }
  for (const auto& [key, value] : arguments.get_ref<const Json::object_t&>()) {
    out.Append("<parameter=").Append(key, Author::kModel).Append(">\n");
    out.Append(value.is_string() ? value.get<std::string>() : SpacedJson(value), Author::kModel);
    out.Append("\n</parameter>\n");
  }
}

void WritePastCall(const Json& function, CallFormat format, PromptText& out) {
  const auto& name = function["name"].get_ref<const std::string&>();
  const Json& arguments = function["arguments"];
  if (format == CallFormat::kQwenXml) {
    out.Append("<tool_call>\n<function=").Append(name, Author::kModel).Append(">\n");
    WriteXmlParameters(arguments, out);
    out.Append("</function>\n</tool_call>");
  } else if (format == CallFormat::kHarmony) {
    out.Append("<|channel|>commentary to=functions.").Append(name, Author::kModel);
    out.Append("<|message|>").Append(SpacedJson(arguments), Author::kModel).Append("<|call|>");
  } else if (format == CallFormat::kHermes) {
    const std::string call = SpacedJson({{"name", name}, {"arguments", arguments}});
    out.Append("<tool_call>\n").Append(call, Author::kModel).Append("\n</tool_call>");
  } else {
    out.Append(SpacedJson({{"name", name}, {"parameters", arguments}}), Author::kModel);
  }
}

// Without a parser, a forced call is a JSON list.
PromptText PastCalls(const Json& calls, CallFormat format) {
  const bool is_list = format == CallFormat::kNone;
  const std::string_view tagged_or_list = is_list ? ", " : "\n";
  const std::string_view between = format == CallFormat::kLlama ? "; " : tagged_or_list;
  PromptText out;
  out.Append(is_list ? "[" : "");
  for (std::string_view separator; const Json& call : calls) {
    WritePastCall(call["function"], format, out.Append(std::exchange(separator, between)));
  }
  out.Append(is_list ? "]" : "");
  return out;
}

PromptText ToolInstructions(const Json& tools, CallFormat format) {
  PromptText out;
  out.Append("You can call these functions:\n");
  if (format == CallFormat::kHarmony) {
    out.Append(HarmonyNamespace(Field(&tools, "tools")), Author::kUser).Append("\n");
  } else {
    for (const Json& tool : tools) {
      const Json& function = tool.contains("function") ? tool["function"] : tool;
      out.Append(SpacedJson(function), Author::kUser).Append("\n");
    }
  }
  const Json function = {{"name", "NAME"}, {"arguments", {{"PARAMETER", "VALUE"}}}};
  const Json example = {{"function", function}};
  out.Append("\nTo call one, write:\n").Append(PastCalls(Json::array({example}), format));
  return out;
}

bool Instructs(const Turn& turn) { return turn.role == "system" || turn.role == "developer"; }

void AddToolInstructions(PromptText instructions, bool has_system_role, std::vector<Turn>& turns) {
  Turn& first = turns.front();
  if (Instructs(first) || (!has_system_role && first.role == "user")) {
    // They go first, so that the end of a message that is continued stays its end.
    first.parts = {instructions.Append("\n\n").Append(JoinParts(first.parts))};
  } else {
    turns.insert(turns.begin(),
                 {.role = has_system_role ? "system" : "user", .parts = {std::move(instructions)}});
  }
}

void MoveCallsIntoText(CallFormat format, Turn& turn) {
  if (!turn.fields.contains("tool_calls")) return;
  PromptText text = JoinParts(turn.parts);
  text.Append(text.text.empty() ? "" : "\n").Append(PastCalls(turn.fields["tool_calls"], format));
  turn.parts = {std::move(text)};
  turn.fields.erase("tool_calls");
}

// A run of results, and a user's message after it, become one turn, since many templates demand
// that the user and the assistant alternate.
std::vector<Turn> MoveResultsIntoText(std::vector<Turn> turns) {
  std::vector<Turn> out;
  bool after_result = false;
  for (Turn& turn : turns) {
    const bool is_result = turn.role == "tool";
    if (is_result) {
      PromptText text;
      text.Append("<tool_response>\n").Append(JoinParts(turn.parts)).Append("\n</tool_response>");
      turn = {.role = "user", .parts = {std::move(text)}};
    }
    if (after_result && turn.role == "user") {
      out.back().parts.front().Append("\n").Append(JoinParts(turn.parts));
    } else {
      out.push_back(std::move(turn));
    }
    after_result = is_result;
  }
  return out;
}

std::string IdIn(const Json& object, const char* key) {
  return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : "";
}

// Gives each of a message's calls a turn of its own, which its result follows.
std::vector<Turn> SeparateCalls(std::vector<Turn> turns) {
  std::vector<Turn> out;
  for (auto next = turns.begin(); next != turns.end();) {
    Turn turn = std::move(*next++);
    if (!turn.fields.contains("tool_calls") || turn.fields["tool_calls"].size() < 2) {
      out.push_back(std::move(turn));
      continue;
    }
    std::multimap<std::string, Turn*> results;
    for (; next != turns.end() && next->role == "tool"; ++next) {
      results.emplace(IdIn(next->fields, "tool_call_id"), &*next);
    }
    for (Json calls = std::move(turn.fields["tool_calls"]); Json & call : calls) {
      const std::string id = IdIn(call, "id");
      turn.fields["tool_calls"] = Json::array({std::move(call)});
      out.push_back(std::exchange(turn, {.role = "assistant", .author = Author::kModel}));
      if (const auto result = results.lower_bound(id); results.contains(id)) {
        out.push_back(std::move(*results.extract(result).mapped()));
      }
    }
    for (const auto& [id, result] : results) out.push_back(std::move(*result));
  }
  return out;
}

}  // namespace

std::vector<Turn> WriteOmittedTools(std::vector<Turn> turns, const Json& tools,
                                    const TemplateOmissions& omissions, CallFormat format) {
  if (omissions.calls) {
    for (Turn& turn : turns) MoveCallsIntoText(format, turn);
  } else if (omissions.later_calls) {
    turns = SeparateCalls(std::move(turns));
  }
  // A template that knows no calls knows no results either, even if it prints any role.
  if (omissions.calls || omissions.results) turns = MoveResultsIntoText(std::move(turns));
  if (!tools.is_array() || tools.empty()) return turns;
  if (omissions.tools) {
    AddToolInstructions(ToolInstructions(tools, format), !omissions.system, turns);
  } else if (omissions.tools_without_system && !Instructs(turns.front())) {
    turns.insert(turns.begin(), {.role = "system"});
  }
  return turns;
}

}  // namespace lockstep
