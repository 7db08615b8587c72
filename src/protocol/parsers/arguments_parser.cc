#include <utility>

#include "protocol/parsers/json_text.h"
#include "protocol/parsers/parsers.h"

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

}  // namespace

std::unique_ptr<OutputParser> MakeArgumentsParser(const OutputSyntax& syntax, PartSink& next) {
  return std::make_unique<ArgumentsParser>(syntax, next);
}

}  // namespace lockstep
