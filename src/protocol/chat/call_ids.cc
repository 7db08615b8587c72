#include "protocol/chat/call_ids.h"

#include <map>

#include <fmt/core.h>

#include "checkpoint/digest.h"
#include "protocol/dialects/markup.h"

namespace lockstep {

std::string ShortCallId(std::string_view id) {
  constexpr std::size_t kLength = 9;
  if (id.size() == kLength) return std::string(id);
  return fmt::format("{:016x}", Digest().Add(id).value()).substr(0, kLength);
}

void NameCallIds(const CallMarkup& markup, std::vector<Turn>& turns) {
  if (markup.id_prefix().empty()) return;
  std::map<std::string, std::string> replaced;
  int earlier = 0;
  for (Turn& turn : turns) {
    if (turn.fields.contains("tool_call_id")) {
      const auto found = replaced.find(turn.fields["tool_call_id"].get<std::string>());
      if (found != replaced.end()) turn.fields["tool_call_id"] = found->second;
    }
    if (!turn.fields.contains("tool_calls")) continue;
    for (Json& call : turn.fields["tool_calls"]) {
      const std::string given = call["id"].is_string() ? call["id"].get<std::string>() : "";
      const std::string name = call["function"]["name"].get<std::string>();
      const std::string id = markup.NewCallId(name, earlier++).value_or(given);
      if (!given.starts_with(markup.id_prefix())) call["id"] = replaced[given] = id;
    }
  }
}

}  // namespace lockstep
