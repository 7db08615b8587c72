#include <optional>
#include <string>

#include "protocol/parsers/json_call.h"
#include "protocol/parsers/markers.h"
#include "protocol/parsers/parsers.h"

namespace lockstep {
namespace {

class BareCallParser final : public OutputParser {
 public:
  BareCallParser(const OutputSyntax& syntax, PartSink& next)
      : OutputParser(next), is_list_(syntax.Reads(CallFormat::kJsonList)) {}

  void Flush() override {
    if (call_) EndCall();
    Emit(Part::kContent, scanner_.Release());
  }

 private:
  void Take(char byte) override {
    if (call_) {
      const CallStep step = call_->Take(byte);
      if (step != CallStep::kMore) EndCall();
      if (step != CallStep::kForeign) return;
    }
    const std::string text = scanner_.Take(byte, {marker::kPythonTag}).text;
    if (in_prose_ || IsBlank(text)) return Emit(Part::kContent, text);
    if (text == "{") {
      // Without its arguments, an object with a name is more likely an answer.
      call_.emplace(text, /*name_suffices=*/false, next());
    } else if (!IsPunctuation(text)) {
      in_prose_ = true;
      Emit(Part::kContent, text);
    }
  }

  bool IsPunctuation(std::string_view text) const {
    if (called_ && (text == ";" || text == ",")) return true;
    return is_list_ && (text == "[" || text == "]");
  }

  void EndCall() {
    (call_->Finish() ? called_ : in_prose_) = true;
    call_.reset();
  }

  bool is_list_;
  MarkerScanner scanner_;
  std::optional<JsonCallReader> call_;
  bool called_ = false;
  bool in_prose_ = false;  // From here on, JSON is only quoted.
};

}  // namespace

std::unique_ptr<OutputParser> MakeBareCallParser(const OutputSyntax& syntax, PartSink& next) {
  return std::make_unique<BareCallParser>(syntax, next);
}

}  // namespace lockstep
