// The required calls of a model whose own markup is not known:
//
//   [{"name": NAME, "parameters": {...}}, {"name": ...}]

#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/structural_tag.h"
#include "protocol/parsers/bare_call_parser.h"

namespace lockstep {
namespace {

class JsonListMarkup final : public CallMarkup {
 public:
  JsonListMarkup() : CallMarkup({}, {.open = "[", .separator = ", ", .close = "]"}) {}

  bool IsShownIn(const ShownCall& /*prompt*/) const override { return false; }

  std::unique_ptr<OutputParser> MakeParser(const OutputSyntax& /*syntax*/,
                                           PartSink& next) const override {
    return MakeBareCallParser({.in_brackets = true}, next);
  }

  std::string Grammar(const AllowedCalls& allowed) const override {
    return structural::ListOfCalls(allowed, structural::BareJsonCall, list());
  }

 private:
  void WriteCall(const PastCall& call, PromptText& out) const override {
    out.Append(call.ToJson("parameters"), Author::kModel);
  }
};

}  // namespace

const CallMarkup& JsonListCalls() {
  static const JsonListMarkup markup;
  return markup;
}

}  // namespace lockstep
