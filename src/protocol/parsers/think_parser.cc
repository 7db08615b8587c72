#include "protocol/parsers/markers.h"
#include "protocol/parsers/parsers.h"

namespace lockstep {
namespace {

class ThinkParser final : public OutputParser {
 public:
  ThinkParser(const OutputSyntax& syntax, PartSink& next)
      : OutputParser(next), implicit_end_(syntax.CallEndsReasoning() ? marker::kToolCall : "") {}

  void Flush() override { PutText(scanner_.Release()); }
  bool reasoning() const override { return state_ <= State::kReasoning; }

 private:
  // Before the first visible character of either part, its marker is dropped: an opening <think>,
  // or a repeated </think>. Further on, that is text like any other.
  enum class State { kBeforeReasoning, kReasoning, kBeforeAnswer, kAnswer };

  void Take(char byte) override {
    if (state_ == State::kAnswer) return Emit(Part::kContent, {&byte, 1});
    const auto [text, found] =
        scanner_.Take(byte, {state_ == State::kBeforeReasoning ? marker::kThink : "",
                             marker::kThinkEnd, reasoning() ? implicit_end_ : ""});
    PutText(text);
    if (found == marker::kThinkEnd) state_ = State::kBeforeAnswer;
    if (found == marker::kToolCall) {
      state_ = State::kAnswer;
      Emit(Part::kContent, found);
    }
  }

  void PutText(std::string_view text) {
    Emit(reasoning() ? Part::kReasoning : Part::kContent, text);
    if (IsBlank(text)) return;
    state_ = reasoning() ? State::kReasoning : State::kAnswer;
    if (state_ == State::kAnswer) Emit(Part::kContent, scanner_.Release());
  }

  std::string_view implicit_end_;
  State state_ = State::kBeforeReasoning;
  MarkerScanner scanner_;
};

}  // namespace

std::unique_ptr<OutputParser> MakeThinkParser(const OutputSyntax& syntax, PartSink& next) {
  return std::make_unique<ThinkParser>(syntax, next);
}

}  // namespace lockstep
