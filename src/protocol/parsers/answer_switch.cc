#include "protocol/parsers/answer_switch.h"

#include <algorithm>
#include <utility>

namespace lockstep {
namespace {

class AnswerSwitch final : public OutputParser {
 public:
  AnswerSwitch(std::span<const std::string> openings, PartSink& calls, PartSink& answer)
      : OutputParser(calls), openings_(openings), answer_(answer) {}

  void Flush() override {
    if (!held_.empty()) Choose(answer_);
  }

 private:
  void Take(char byte) override {
    if (chosen_ != nullptr) return chosen_->Put(Part::kContent, {&byte, 1});
    if (held_.empty() && IsBlank(byte)) return;
    held_ += byte;
    const auto may_follow = [&](const std::string& opening) { return opening.starts_with(held_); };
    if (std::ranges::count(openings_, held_) > 0) {
      Choose(next());
    } else if (std::ranges::none_of(openings_, may_follow)) {
      Choose(answer_);
    }
  }

  void Choose(PartSink& sink) {
    chosen_ = &sink;
    sink.Put(Part::kContent, std::exchange(held_, {}));
  }

  std::span<const std::string> openings_;
  PartSink& answer_;
  PartSink* chosen_ = nullptr;
  std::string held_;  // The text so far, while it may be the start of an opening.
};

}  // namespace

std::unique_ptr<OutputParser> MakeAnswerSwitch(std::span<const std::string> openings,
                                               PartSink& calls, PartSink& answer) {
  return std::make_unique<AnswerSwitch>(openings, calls, answer);
}

}  // namespace lockstep
