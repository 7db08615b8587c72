#include "protocol/chat/tool_text.h"

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/written_turns.h"

namespace lockstep {
namespace {

// Templates get a null for a tool's missing description or schema, which tells a model nothing.
Json WithoutNullFields(Json tools) {
  for (Json& tool : tools) {
    if (!tool.contains("function")) continue;
    Json& function = tool["function"];
    for (const char* key : {"description", "parameters"}) {
      if (function.contains(key) && function[key].is_null()) function.erase(key);
    }
  }
  return tools;
}

PromptText ToolInstructions(const Json& tools, const CallMarkup& markup) {
  const Json arguments = {{"PARAMETER", "VALUE"}};
  const PastCall example{"NAME", arguments};
  PromptText out;
  out.Append("You can call these functions:\n").Append(markup.WriteTools(WithoutNullFields(tools)));
  out.Append("\nTo call one, write:\n").Append(markup.WriteCalls({&example, 1}));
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

void MoveCallsIntoText(const CallMarkup& markup, Turn& turn) {
  if (!turn.fields.contains("tool_calls")) return;
  PromptText text = JoinParts(turn.parts);
  text.Append(text.text.empty() ? "" : "\n").Append(markup.WriteCalls(CallsOf(turn)));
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
                                    const TemplateOmissions& omissions, const CallMarkup* known) {
  const CallMarkup& markup = known != nullptr ? *known : JsonListCalls();
  if (omissions.calls) {
    for (Turn& turn : turns) MoveCallsIntoText(markup, turn);
  } else if (omissions.later_calls) {
    turns = SeparateCalls(std::move(turns));
  }
  // A template that knows no calls knows no results either, even if it prints any role.
  if (omissions.calls || omissions.results) turns = MoveResultsIntoText(std::move(turns));
  if (!tools.is_array() || tools.empty()) return turns;
  if (omissions.tools) {
    AddToolInstructions(ToolInstructions(tools, markup), !omissions.system, turns);
  } else if (omissions.tools_without_system && !Instructs(turns.front())) {
    turns.insert(turns.begin(), {.role = "system"});
  }
  return turns;
}

}  // namespace lockstep
