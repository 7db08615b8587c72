#include "protocol/dialects/shared/written_turns.h"

#include <algorithm>
#include <array>
#include <map>
#include <string_view>

namespace lockstep {

std::vector<Turn> TurnsToWrite(const Conversation& conversation) {
  constexpr std::array<std::string_view, 5> kRoles{"system", "developer", "user", "assistant",
                                                   "tool"};
  std::vector<Turn> turns;
  for (const Message& message : conversation.messages) {
    if (std::ranges::count(kRoles, message.role) == 0) {
      conversation.MessageField(turns.size())
          .Refuse("has the role {}, which this model does not know.", Quote(message.role));
    }
    turns.push_back(Turn::From(message));
  }
  if (conversation.end == PromptEnd::kInsideLastMessage && turns.back().role != "assistant") {
    Field::At("continue_final_message").Refuse("needs a last message of the assistant's.");
  }
  return turns;
}

std::vector<PastCall> CallsOf(const Turn& turn) {
  std::vector<PastCall> calls;
  if (!turn.fields.contains("tool_calls")) return calls;
  for (const Json& call : turn.fields["tool_calls"]) {
    const Json& function = call["function"];
    calls.push_back({function["name"].get_ref<const std::string&>(), function["arguments"]});
  }
  return calls;
}

std::string CallIdOf(const Turn& turn, std::size_t index) {
  const Json id = turn.fields["tool_calls"][index].value("id", Json());
  return id.is_string() ? id.get<std::string>() : "";
}

void SortResults(std::vector<Turn>& turns) {
  std::map<std::string, std::size_t> places;
  const auto id_of = [](const Turn& turn) { return turn.fields.value("tool_call_id", ""); };
  for (auto turn = turns.begin(); turn != turns.end();) {
    if (turn->role == "assistant") {
      places.clear();
      const std::size_t count = CallsOf(*turn).size();
      for (std::size_t index = 0; index < count; ++index)
        places.emplace(CallIdOf(*turn, index), index);
    }
    const auto end =
        std::find_if(turn, turns.end(), [](const Turn& next) { return next.role != "tool"; });
    if (std::all_of(turn, end,
                    [&](const Turn& result) { return places.contains(id_of(result)); })) {
      std::ranges::stable_sort(turn, end, {},
                               [&](const Turn& result) { return places.at(id_of(result)); });
    }
    turn = std::max(end, turn + 1);
  }
}

}  // namespace lockstep
