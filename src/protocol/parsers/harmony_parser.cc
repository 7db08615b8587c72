#include <string>
#include <utility>

#include "protocol/parsers/json_text.h"
#include "protocol/parsers/markers.h"
#include "protocol/parsers/parsers.h"

namespace lockstep {
namespace {

constexpr std::string_view kRecipient = " to=";
constexpr std::string_view kFunctions = "functions.";

std::string_view WordAfter(std::string_view label, std::string_view header) {
  const std::size_t at = header.find(label);
  if (at == std::string_view::npos) return {};
  header.remove_prefix(at + label.size());
  return header.substr(0, header.find_first_of(" \n<"));
}

// A message is a header, <|message|>, a body, and <|end|>, <|call|> or <|return|>. The prompt has
// begun the first header.
class HarmonyParser final : public OutputParser {
 public:
  HarmonyParser(const OutputSyntax& syntax, PartSink& next)
      : OutputParser(next),
        reads_calls_(syntax.Reads(CallFormat::kHarmony)),
        state_(syntax.starts_in_answer ? State::kContent : State::kOpening) {}

  void Flush() override { TakeText(scanner_.Release()); }
  bool reasoning() const override { return state_ == State::kReasoning; }

 private:
  enum class State { kOpening, kHeader, kReasoning, kContent, kBeforeCall, kCall, kAfterCall };

  void Take(char byte) override {
    if (state_ == State::kBeforeCall && IsBlank(byte)) return;
    if ((state_ == State::kBeforeCall || state_ == State::kCall) && TakeArguments(byte)) return;
    const auto [text, found] =
        scanner_.Take(byte, {marker::kStart, marker::kChannel, marker::kConstrain, marker::kMessage,
                             marker::kEnd, marker::kCall, marker::kReturn});
    found.empty() ? TakeText(text) : TakeMarker(found);
  }

  // Returns false if `byte` is beyond them.
  bool TakeArguments(char byte) {
    const CallStep step = arguments_.Take(byte);
    state_ = step == CallStep::kMore ? State::kCall : State::kAfterCall;
    if (step == CallStep::kForeign) return false;
    Emit(Part::kArguments, {&byte, 1});
    if (step == CallStep::kLast) next().Put(Part::kCallEnd, "");
    return true;
  }

  void TakeText(std::string_view text) {
    if (state_ == State::kReasoning) Emit(Part::kReasoning, text);
    if (state_ == State::kContent) Emit(Part::kContent, text);
    if (state_ > State::kHeader) return;
    header_ += text;
    if (state_ == State::kHeader || kRecipient.starts_with(header_)) return;
    // An output that has no header at all should not vanish.
    state_ = header_.starts_with(kRecipient) ? State::kHeader : State::kContent;
    if (state_ == State::kContent) Emit(Part::kContent, std::exchange(header_, {}));
  }

  void TakeMarker(std::string_view found) {
    const bool ends = found == marker::kEnd || found == marker::kCall || found == marker::kReturn;
    const bool opens = found == marker::kStart || found == marker::kChannel;
    // A grammar that waits for the end of reasoning waits for <|end|>, so nothing else may pass for
    // it.
    if (ends || (opens && state_ > State::kReasoning)) {
      state_ = State::kHeader;
      header_.clear();
    }
    if (state_ > State::kHeader) return;
    if (found == marker::kMessage) return BeginBody();
    state_ = State::kHeader;
    header_ += found;
  }

  void BeginBody() {
    const std::string_view recipient = WordAfter(kRecipient, header_);
    const bool to_function = recipient.starts_with(kFunctions) && recipient != kFunctions;
    if (to_function && reads_calls_) {
      Emit(Part::kCallName, recipient.substr(kFunctions.size()));
      arguments_ = {};
      state_ = State::kBeforeCall;
      return;
    }
    // A message to a built-in tool, which nobody here runs, is part of the model's thinking.
    const bool thinks = WordAfter(marker::kChannel, header_) == "analysis" ||
                        (!to_function && !recipient.empty() && recipient != "assistant");
    state_ = thinks ? State::kReasoning : State::kContent;
    if (std::exchange(thinks ? had_reasoning_ : had_content_, true)) TakeText("\n");
  }

  bool reads_calls_;
  State state_;
  MarkerScanner scanner_;
  JsonValueScanner arguments_;
  std::string header_;
  bool had_reasoning_ = false;
  bool had_content_ = false;
};

}  // namespace

std::unique_ptr<OutputParser> MakeHarmonyParser(const OutputSyntax& syntax, PartSink& next) {
  return std::make_unique<HarmonyParser>(syntax, next);
}

}  // namespace lockstep
