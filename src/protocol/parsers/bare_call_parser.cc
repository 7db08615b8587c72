#include "protocol/parsers/bare_call_parser.h"

#include <optional>
#include <string>

#include "protocol/parsers/json_call.h"
#include "protocol/parsers/marker_scanner.h"

namespace lockstep {
namespace {

class BareCallParser final : public OutputParser {
 public:
  BareCallParser(BareCallOptions options, PartSink& next) : OutputParser(next), options_(options) {}

  void Flush() override {
    if (call_) EndCall();
    Emit(Part::kContent, scanner_.Release());
  }

  std::vector<std::string_view> markers() const override {
    if (options_.dropped_marker.empty()) return {};
    return {options_.dropped_marker};
  }

 private:
  void Take(char byte) override {
    if (call_) {
      const CallStep step = call_->Take(byte);
      if (step != CallStep::kMore) EndCall();
      if (step != CallStep::kForeign) return;
    }
    const std::string text = scanner_.Take(byte, {options_.dropped_marker}).text;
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
    return options_.in_brackets && (text == "[" || text == "]");
  }

  void EndCall() {
    (call_->Finish() ? called_ : in_prose_) = true;
    call_.reset();
  }

  BareCallOptions options_;
  MarkerScanner scanner_;
  std::optional<JsonCallReader> call_;
  bool called_ = false;
  bool in_prose_ = false;  // Other text has begun, so a later object is not a call.
};

}  // namespace

std::unique_ptr<OutputParser> MakeBareCallParser(BareCallOptions options, PartSink& next) {
  return std::make_unique<BareCallParser>(options, next);
}

}  // namespace lockstep
