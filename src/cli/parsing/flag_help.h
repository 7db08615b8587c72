#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/parsing/flag_set.h"

namespace lockstep {

struct CommandHelp {
  const std::string& command;
  const std::string& description;
  const std::vector<FlagSet::Flag>& flags;
  const std::map<std::string, std::string>& refusals;  // The advice for each name.
};

// An empty topic shows the flags that have a group, "all" every flag, and any other word those that
// have it in their name or their group's.
std::string FormatHelp(const CommandHelp& help, std::string topic);

// A line of two columns, the second wrapped.
std::string FormatRow(const std::string& name, const std::string& text);

}  // namespace lockstep
