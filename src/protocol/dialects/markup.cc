#include "protocol/dialects/markup.h"

#include "protocol/chat/turn.h"
#include "protocol/dialects/shared/structural_tag.h"

namespace lockstep {

ShownCall::ShownCall(std::string_view prompt) : prompt_(prompt), bare_(prompt) {
  std::erase_if(bare_, [](char c) { return c == ' ' || c == '\n'; });
}

std::string PastCall::ToJson(const char* arguments_key) const {
  return SpacedJson({{"name", name}, {arguments_key, arguments}});
}

std::vector<std::string> CallMarkup::Openings(std::span<const Tool> /*tools*/) const {
  if (opening_tag().empty()) return {};
  return {std::string(opening_tag())};
}

std::string CallMarkup::CallsOrAnswer(const AllowedCalls& allowed, std::string_view schema) const {
  return structural::Either({Grammar(allowed), structural::Value(schema)});
}

PromptText CallMarkup::WriteCalls(std::span<const PastCall> calls) const {
  PromptText out;
  out.Append(list_.open);
  for (std::string_view separator; const PastCall& call : calls) {
    WriteCall(call, out.Append(std::exchange(separator, list_.separator)));
  }
  out.Append(list_.close);
  return out;
}

PromptText CallMarkup::WriteTools(const Json& tools) const {
  PromptText out;
  for (const Json& tool : tools) {
    const Json& function = tool.contains("function") ? tool["function"] : tool;
    out.Append(SpacedJson(function), Author::kUser).Append("\n");
  }
  return out;
}

}  // namespace lockstep
