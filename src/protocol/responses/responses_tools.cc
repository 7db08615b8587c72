#include "protocol/responses/responses_tools.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "protocol/chat/chat_fields.h"
#include "protocol/chat/custom_tools.h"
#include "protocol/replies/json_writer.h"
#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

std::string FunctionName(std::string_view space, std::string_view name) {
  return fmt::format("{}{}{}", space, space.empty() ? "" : "__", name);
}

bool IsNamespace(const Field& tool) { return tool["type"].String() == "namespace"; }

// The functions that a list of references names, one by one or by their namespace.
class ToolSelection {
 public:
  explicit ToolSelection(const Field& references) {
    for (const Field& reference : references.Items(limit::kListItems)) {
      if (reference["type"].String() == kToolSearch) names_.insert(kToolSearch);
      if (!reference["name"]) continue;
      (IsNamespace(reference) ? spaces_ : names_).insert(ReadFunctionReference(reference));
    }
  }

  bool Has(const std::string& name, const ClientTool& tool) const {
    return names_.contains(name) || spaces_.contains(tool.space);
  }

 private:
  std::set<std::string> names_;
  std::set<std::string> spaces_;
};

}  // namespace

std::string ReadFunctionReference(const Field& reference) {
  return FunctionName(reference["namespace"].String().value_or(""),
                      reference["name"].RequiredString());
}

ResponsesTools::ResponsesTools(const Field& list, ResponseSettings& settings)
    : known_(settings.tools) {
  JsonWriter offered(settings.echoed.emplace_back("tools", "").second);
  offered.Array([&] {
    for (const Field& entry : list.Items(limit::kListItems)) {
      std::vector<Function> functions = Flatten(entry);
      if (!functions.empty()) offered.Raw(entry.Dump());
      for (auto& [definition, tool] : functions) {
        known_[definition.name] = std::move(tool);
        set_.Declare(std::move(definition));
      }
    }
  });
}

// Gives nothing for a tool that OpenAI's servers would run, such as web search. Codex offers those
// to every model, so they are left out and not refused.
std::vector<ResponsesTools::Function> ResponsesTools::Flatten(const Field& tool,
                                                              std::string_view space) {
  const std::string_view type = tool["type"].ShortText();
  std::vector<Function> functions;
  if (type == "namespace" && space.empty()) {
    const std::string_view name = ReadToolName(tool["name"]);
    for (const Field& member : tool["tools"].Items(limit::kListItems)) {
      std::ranges::move(Flatten(member, name), std::back_inserter(functions));
    }
  } else if (type == kToolSearch && tool["execution"].String() == "client") {
    functions.push_back(ReadSearch(tool));
  } else if (const bool custom = type == "custom"; custom || type == "function") {
    const std::string_view own_name = ReadToolName(tool["name"]);
    const std::string name = FunctionName(space, own_name);
    name_bytes_ += std::ssize(name);
    if (name_bytes_ > limit::kTextBytes) {
      tool.Refuse("makes the tools' names, each with its namespace, exceed {} bytes. Send fewer.",
                  limit::kTextBytes);
    }
    functions.push_back({custom ? ReadCustomTool(name, tool, tool["format"])
                                : ReadFlatTool(name, tool, tool["parameters"]),
                         {std::string(own_name), std::string(space),
                          custom ? ClientTool::Kind::kCustom : ClientTool::Kind::kFunction}});
  }
  return functions;
}

ResponsesTools::Function ResponsesTools::ReadSearch(const Field& tool) {
  model_can_search_ = true;
  ToolDefinition search = ReadFlatTool(kToolSearch, tool, tool["parameters"]);
  search.loading = ToolDefinition::Loading::kListed;
  if (!search.description) search.description = "Finds more tools, which you can then call.";
  if (!search.parameters) TakeOneString("query", search);
  return {std::move(search), {.name = kToolSearch, .kind = ClientTool::Kind::kSearch}};
}

void ResponsesTools::Define(Function function) {
  known_[function.definition.name] = std::move(function.tool);
  set_.Define(std::move(function.definition));
}

std::vector<ContentPart> ResponsesTools::Add(const Field& list, bool late) {
  std::vector<std::string> lines;
  for (const Field& entry : list.Items(limit::kListItems)) {
    for (Function& function : Flatten(entry)) {
      const std::string name = function.definition.name;
      auto& loading = function.definition.loading;
      const bool announced = late && loading == ToolDefinition::Loading::kListed;
      if (late) loading = ToolDefinition::Loading::kDeferred;
      Define(std::move(function));
      if (announced) lines.push_back(set_.Load(name));
    }
  }
  if (lines.empty()) return {};
  return {AnnounceTools(fmt::format("{}", fmt::join(lines, "\n")))};
}

std::vector<ContentPart> ResponsesTools::Update(const Field& update, bool late) {
  const Field replacement = update["replace"];
  const ToolSelection removed(update["remove"]);
  std::string note;
  if (replacement || update["remove"]) {
    note = set_.RemoveIf(
        [&](const std::string& name) { return replacement || removed.Has(name, known_.at(name)); });
  }
  std::vector<ContentPart> parts = Add(replacement ? replacement : update["add"], late);
  if (!note.empty()) parts.insert(parts.begin(), TextPart{std::move(note), /*untrusted=*/true});
  return parts;
}

// What a search finds never replaces a listed tool, since that would change the prompt's start.
std::string ResponsesTools::Load(const Field& list) {
  std::vector<std::string> lines;
  for (const Field& entry : list.Items(limit::kListItems)) {
    for (Function& function : Flatten(entry)) {
      const std::string name = function.definition.name;
      function.definition.loading = ToolDefinition::Loading::kDeferred;
      if (!set_.Lists(name)) Define(std::move(function));
      lines.push_back(set_.Load(name));
    }
  }
  return lines.empty() ? "No tool was found." : fmt::format("{}", fmt::join(lines, "\n"));
}

// A choice may leave out the namespace, if only one has a member of that name.
std::string ResponsesTools::Resolve(const Field& reference) const {
  std::string name = ReadFunctionReference(reference);
  const auto is_meant = [&](const auto& entry) { return entry.second.name == name; };
  if (known_.contains(name) || std::ranges::count_if(known_, is_meant) != 1) return name;
  return std::ranges::find_if(known_, is_meant)->first;
}

ToolChoice ResponsesTools::ReadChoice(const Field& field) const {
  if (!field) return {};
  if (field.is_string()) return {.mode = ReadToolChoiceMode(field.RequiredString(), field)};
  const std::string_view type = field["type"].ShortText();
  if (type == "function" || type == "custom") {
    return {.mode = ToolChoice::Mode::kNamed, .name = Resolve(field)};
  }
  if (type == kToolSearch) return {.mode = ToolChoice::Mode::kNamed, .name = kToolSearch};
  if (type != "allowed_tools") {
    field.Refuse("asks for the built-in tool {}, which this server lacks.", Quote(type));
  }
  return {.mode = ReadToolChoiceMode(field["mode"].String().value_or("auto"), field)};
}

void ResponsesTools::Finish(const Field& body, Conversation& conversation) {
  const Field choice = body["tool_choice"];
  conversation.tool_choice = ReadChoice(choice);
  conversation.tool_choice.parallel = body["parallel_tool_calls"].Bool().value_or(true);
  if (choice.is_object() && choice["type"].String() == "allowed_tools") {
    const ToolSelection allowed(choice["tools"].Required());
    set_.RemoveIf([&](const std::string& name) { return !allowed.Has(name, known_.at(name)); });
    conversation.tools_restricted = true;
  }
  conversation.tools = std::move(set_).Finish(conversation.tool_choice, model_can_search_);
}

}  // namespace lockstep
