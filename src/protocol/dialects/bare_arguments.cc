// The named call of a model whose own markup is not known: its arguments in JSON, and nothing else.

#include <utility>

#include "protocol/chat/turn.h"
#include "protocol/dialects/registry.h"
#include "protocol/dialects/shared/structural_tag.h"
#include "protocol/parsers/json_text.h"

namespace lockstep {
namespace {

class ArgumentsParser final : public OutputParser {
 public:
  ArgumentsParser(const OutputSyntax& syntax, PartSink& next)
      : OutputParser(next), function_(syntax.function) {}

  void Flush() override {}

 private:
  void Take(char byte) override {
    if (ended_ || (!begun_ && IsBlank(byte))) return;
    if (!std::exchange(begun_, true)) Emit(Part::kCallName, function_);
    Emit(Part::kArguments, {&byte, 1});
    ended_ = scanner_.Take(byte) == CallStep::kLast;
    if (ended_) next().Put(Part::kCallEnd, "");
  }

  std::string_view function_;
  JsonValueScanner scanner_;
  bool begun_ = false;
  bool ended_ = false;
};

class BareArgumentsMarkup final : public CallMarkup {
 public:
  BareArgumentsMarkup() : CallMarkup({}) {}

  bool IsShownIn(const ShownCall& /*prompt*/) const override { return false; }

  std::unique_ptr<OutputParser> MakeParser(const OutputSyntax& syntax,
                                           PartSink& next) const override {
    return std::make_unique<ArgumentsParser>(syntax, next);
  }

  std::string Grammar(const AllowedCalls& allowed) const override {
    return structural::Arguments(allowed.tools.front());
  }

 private:
  void WriteCall(const PastCall& call, PromptText& out) const override {
    out.Append(SpacedJson(call.arguments), Author::kModel);
  }
};

}  // namespace

const CallMarkup& BareArgumentsCalls() {
  static const BareArgumentsMarkup markup;
  return markup;
}

}  // namespace lockstep
