#include "protocol/dialects/shared/listed_calls.h"

#include <utility>

#include <fmt/core.h>

#include "protocol/dialects/shared/structural_tag.h"
#include "protocol/parsers/json_call.h"

namespace lockstep {

bool ListedCalls::IsShownIn(const ShownCall& prompt) const {
  return prompt.Has(fmt::format(R"({}{{"name":"probe_call1")", list().open));
}

std::unique_ptr<CallReader> ListedCalls::ReadBody(std::string opening,
                                                  const OutputSyntax& /*syntax*/,
                                                  PartSink& out) const {
  return std::make_unique<JsonCallListReader>(std::move(opening), out);
}

std::string ListedCalls::TagFor(const Tool& tool) const {
  return structural::Tag(
      fmt::format(R"({{"name": {}, "arguments": )", structural::Quoted(tool.name)),
      structural::Arguments(tool), "}");
}

void ListedCalls::WriteCall(const PastCall& call, PromptText& out) const {
  out.Append(call.ToJson("arguments"), Author::kModel);
}

}  // namespace lockstep
