#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/chat/conversation.h"

namespace lockstep {

// The tools of a conversation whose history can add, load and remove them. Templates print one list
// at the start of the prompt, so a tool that arrives later is written where it arrives, and the
// cached prefix survives. Methods that add a tool throw RequestError if there are too many.
class ToolSet {
 public:
  // Adds an entry of the request's own list. A name that repeats is refused later, by
  // ChooseToolUse.
  void Declare(ToolDefinition tool);

  // Adds a tool, or replaces the one of that name. A tool that was listed stays listed.
  void Define(ToolDefinition tool);

  // Lets the model call a tool, and returns the text that tells it so: the definition if it has not
  // seen that yet, and otherwise the name.
  std::string Load(std::string_view name);

  // Removes the tools whose names `matches`. Returns the text that tells the model so, which is
  // empty unless Load has shown it one of them.
  std::string RemoveIf(const std::function<bool(const std::string&)>& matches);
  std::string Remove(std::string_view name);

  bool Contains(std::string_view name) const { return index_.contains(name); }
  bool Lists(std::string_view name) const;

  // The tools as they are at the end of the history. Deferred ones are listed after all if the
  // model cannot `search` for them, if `choice` names them, or if the list would be empty.
  std::vector<ToolDefinition> Finish(const ToolChoice& choice, bool search) &&;

 private:
  struct Entry {
    ToolDefinition tool;
    bool removed = false;
  };

  static std::string Withdraw(Entry& entry);

  std::vector<Entry> entries_;
  std::map<std::string, std::size_t, std::less<>> index_;
};

// A system message's part that announces tools. `lines` come from ToolSet::Load.
ContentPart AnnounceTools(std::string_view lines);

}  // namespace lockstep
