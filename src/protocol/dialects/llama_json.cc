// The calls of Llama 3 and 4, which stand at the start of the answer. The tag may be missing.
//
//   <|python_tag|>{"name": NAME, "parameters": {...}}; {"name": ...}

#include <string>
#include <vector>

#include <fmt/format.h>

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/structural_tag.h"
#include "protocol/parsers/bare_call_parser.h"

namespace lockstep {
namespace {

class LlamaJsonMarkup final : public CallMarkup {
 public:
  LlamaJsonMarkup()
      : CallMarkup({.id = 3, .names = {"llama3_json", "llama4_json"}}, {.separator = "; "}) {}

  bool IsShownIn(const ShownCall& prompt) const override {
    return prompt.Has(R"({"name":"probe_call1","parameters")");
  }

  std::unique_ptr<OutputParser> MakeParser(const OutputSyntax& /*syntax*/,
                                           PartSink& next) const override {
    return MakeBareCallParser({.dropped_marker = kPythonTag}, next);
  }

  std::string Grammar(const AllowedCalls& allowed) const override {
    std::string calls =
        structural::Sequence({structural::Optional(structural::Text(kPythonTag)),
                              structural::ListOfCalls(allowed, structural::BareJsonCall, list())});
    return allowed.forced ? calls : structural::Either({calls, structural::ProseWithout("{<")});
  }

  std::vector<std::string> Openings(std::span<const Tool> tools) const override {
    std::vector<std::string> openings{std::string(kPythonTag)};
    for (const Tool& tool : tools) openings.push_back(structural::BareJsonOpening(tool));
    return openings;
  }

  // A call is a JSON object too, and one that the answer's schema allowed would escape its tool's.
  std::string CallsOrAnswer(const AllowedCalls& allowed, std::string_view schema) const override {
    std::vector<std::string> names;
    for (const Tool& tool : allowed.tools) names.push_back(structural::Quoted(tool.name));
    const std::string no_call =
        fmt::format(R"({{"not":{{"type":"object","required":["parameters","name"],)"
                    R"("properties":{{"name":{{"enum":[{}]}}}}}}}})",
                    fmt::join(names, ","));
    return structural::Either({Grammar(allowed), structural::Value(schema, no_call)});
  }

 private:
  static constexpr std::string_view kPythonTag = "<|python_tag|>";

  void WriteCall(const PastCall& call, PromptText& out) const override {
    out.Append(call.ToJson("parameters"), Author::kModel);
  }
};

}  // namespace

const CallMarkup& LlamaJsonCalls() {
  static const LlamaJsonMarkup markup;
  return markup;
}

}  // namespace lockstep
