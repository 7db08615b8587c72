#include "protocol/chat/tool_set.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/json.h"
#include "protocol/chat/turn.h"
#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

using Loading = ToolDefinition::Loading;

}  // namespace

void ToolSet::Declare(ToolDefinition tool) {
  if (Count(entries_) == limit::kListItems) {
    tool.name_field.Refuse("is one tool too many; the limit is {}.", limit::kListItems);
  }
  index_.emplace(tool.name, entries_.size());
  entries_.push_back({std::move(tool)});
}

void ToolSet::Define(ToolDefinition tool) {
  const auto found = index_.find(tool.name);
  if (found == index_.end()) return Declare(std::move(tool));
  if (Lists(tool.name)) tool.loading = Loading::kListed;
  entries_[found->second] = {std::move(tool)};
}

std::string ToolSet::Load(std::string_view name) {
  const auto found = index_.find(name);
  if (found == index_.end()) return std::string(name);
  auto& [tool, removed] = entries_[found->second];
  removed = false;
  if (tool.loading != Loading::kDeferred) return tool.name;
  tool.loading = Loading::kLoaded;
  Json definition = {{"name", tool.name}};
  if (tool.description) definition["description"] = *tool.description;
  if (tool.parameters) definition["parameters"] = tool.parameters.json();
  return SpacedJson(definition);
}

std::string ToolSet::Withdraw(Entry& entry) {
  if (std::exchange(entry.removed, true) || entry.tool.loading != Loading::kLoaded) return "";
  return fmt::format("The tool {} is no longer available.\n", entry.tool.name);
}

std::string ToolSet::RemoveIf(const std::function<bool(const std::string&)>& matches) {
  std::string text;
  for (Entry& entry : entries_) {
    if (!entry.removed && matches(entry.tool.name)) text += Withdraw(entry);
  }
  return text;
}

std::string ToolSet::Remove(std::string_view name) {
  const auto found = index_.find(name);
  return found == index_.end() ? "" : Withdraw(entries_[found->second]);
}

bool ToolSet::Lists(std::string_view name) const {
  const auto found = index_.find(name);
  if (found == index_.end()) return false;
  const Entry& entry = entries_[found->second];
  return !entry.removed && entry.tool.loading == Loading::kListed;
}

std::vector<ToolDefinition> ToolSet::Finish(const ToolChoice& choice, bool search) && {
  std::vector<ToolDefinition> tools;
  for (auto& [tool, removed] : entries_) {
    if (tool.loading == Loading::kDeferred && (!search || tool.name == choice.name)) {
      tool.loading = Loading::kListed;
    }
    if (!removed) tools.push_back(std::move(tool));
  }
  // A template that lists no tool does not say how to call one either.
  for (const Loading promoted : {Loading::kLoaded, Loading::kDeferred}) {
    if (std::ranges::count(tools, Loading::kListed, &ToolDefinition::loading) > 0) break;
    for (ToolDefinition& tool : tools) {
      if (tool.loading == promoted) tool.loading = Loading::kListed;
    }
  }
  return tools;
}

ContentPart AnnounceTools(std::string_view lines) {
  return TextPart{fmt::format("From now on you can also call:\n{}", lines), /*untrusted=*/true};
}

}  // namespace lockstep
