#include "protocol/harmony_messages.h"

#include <map>
#include <string>
#include <utility>

#include "base/json.h"

namespace lockstep {
namespace {

void DescribeTools(Json& tools) {
  if (!tools.is_array()) return;
  for (Json& tool : tools) {
    if (!tool.contains("function") || !tool["function"].is_object()) continue;
    if (Json& description = tool["function"]["description"]; description.is_null())
      description = "";
  }
}

void JoinTextToReasoning(Json& message) {
  if (!message.contains("reasoning") || !message["content"].is_string()) return;
  const auto text = std::exchange(message["content"], "").get<std::string>();
  auto& reasoning = message["reasoning"].get_ref<std::string&>();
  reasoning += (reasoning.empty() || text.empty() ? "" : "\n") + text;
}

// Moves the message at `at`, and the results after it, to `out`. Returns where the rest begins.
std::size_t SplitCalls(Json& messages, std::size_t at, Json& out) {
  Json turn = std::move(messages[at]);
  Json calls = std::move(turn["tool_calls"]);
  std::multimap<std::string, Json> results;
  for (++at; at < messages.size() && messages[at]["role"] == "tool"; ++at) {
    std::string id = messages[at].value("tool_call_id", "");
    results.emplace(std::move(id), std::move(messages[at]));
  }
  for (Json& call : calls) {
    const std::string id = call["id"].is_string() ? call["id"].get<std::string>() : "";
    turn["tool_calls"] = Json::array({std::move(call)});
    out.push_back(std::exchange(turn, {{"role", "assistant"}, {"content", ""}}));
    if (const auto result = results.lower_bound(id); results.contains(id)) {
      out.push_back(std::move(results.extract(result).mapped()));
    }
  }
  for (auto& [id, result] : results) out.push_back(std::move(result));
  return at;
}

}  // namespace

void AdaptToHarmony(Json& variables) {
  DescribeTools(variables["tools"]);
  Json& messages = variables["messages"];
  Json out = Json::array();
  for (std::size_t at = 0; at < messages.size();) {
    Json& message = messages[at];
    const std::size_t calls = message.contains("tool_calls") ? message["tool_calls"].size() : 0;
    if (calls > 0) JoinTextToReasoning(message);
    if (calls > 1) {
      at = SplitCalls(messages, at, out);
    } else {
      out.push_back(std::move(messages[at++]));
    }
  }
  messages = std::move(out);
}

}  // namespace lockstep
