#include <optional>
#include <string>
#include <utility>

#include "protocol/parsers/json_call.h"
#include "protocol/parsers/markers.h"
#include "protocol/parsers/parsers.h"
#include "protocol/parsers/xml_call.h"

namespace lockstep {
namespace {

class TaggedCallParser final : public OutputParser {
 public:
  TaggedCallParser(const OutputSyntax& syntax, PartSink& next)
      : OutputParser(next), syntax_(syntax) {}

  void Flush() override {
    EndCall();
    const std::string rest = scanner_.Release();
    if (closing_due_ && marker::kToolCallEnd.starts_with(rest) && opening_.empty()) return;
    Emit(Part::kContent, std::exchange(opening_, {}) + rest);
  }

 private:
  void Take(char byte) override {
    if (json_ || xml_) {
      const CallStep step = json_ ? json_->Take(byte) : xml_->Take(byte);
      if (step != CallStep::kMore) EndCall();
      if (step != CallStep::kForeign) return;
    }
    const auto [text, found] =
        scanner_.Take(byte, {marker::kToolCall, closing_due_ ? marker::kToolCallEnd : "",
                             syntax_.Reads(CallFormat::kQwenXml) ? marker::kFunction : ""});
    found.empty() ? TakeText(text) : TakeMarker(found);
  }

  void TakeText(const std::string& text) {
    if (!opening_.empty() && IsBlank(text)) {
      opening_ += text;
    } else if (!opening_.empty() && text == "{" && syntax_.Reads(CallFormat::kHermes)) {
      json_.emplace(std::exchange(opening_, {}) + text, /*name_suffices=*/true, next());
    } else {
      Emit(Part::kContent, std::exchange(opening_, {}) + text);
    }
  }

  void TakeMarker(std::string_view found) {
    closing_due_ = false;
    if (found == marker::kFunction) {
      xml_.emplace(std::exchange(opening_, {}).append(found), *syntax_.types, next());
    } else if (found == marker::kToolCall) {
      Emit(Part::kContent, std::exchange(opening_, found));
    }
  }

  void EndCall() {
    if (json_) closing_due_ = json_->Finish();
    if (xml_) closing_due_ = xml_->Finish();
    json_.reset();
    xml_.reset();
  }

  const OutputSyntax& syntax_;
  MarkerScanner scanner_;
  std::string opening_;       // <tool_call> and the blanks after it, until a call follows or not.
  bool closing_due_ = false;  // The next </tool_call> belongs to a call. It may never come.
  std::optional<JsonCallReader> json_;
  std::optional<XmlCallReader> xml_;
};

}  // namespace

std::unique_ptr<OutputParser> MakeTaggedCallParser(const OutputSyntax& syntax, PartSink& next) {
  return std::make_unique<TaggedCallParser>(syntax, next);
}

}  // namespace lockstep
