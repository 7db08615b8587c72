#include "protocol/parsers/message_parser.h"

#include <utility>

#include "protocol/dialects/markup.h"
#include "protocol/parsers/answer_switch.h"

namespace lockstep {

MessageParser::MessageParser(OutputSyntax syntax) : syntax_(std::move(syntax)) {
  const auto prepend = [&](const Markup* markup) {
    auto stage = markup != nullptr ? markup->MakeParser(syntax_, first_stage()) : nullptr;
    if (stage) stages_.push_back(std::move(stage));
  };
  const CallMarkup* first = syntax_.calls;
  const CallMarkup* second = syntax_.other_calls;
  // A markup without an opening tag must see the start of the answer as the model wrote it.
  if (first != nullptr && !first->opening_tag().empty()) std::swap(first, second);
  prepend(second);
  prepend(first);
  if (!syntax_.call_openings.empty()) {
    stages_.push_back(MakeAnswerSwitch(syntax_.call_openings, first_stage(), *this));
  }
  prepend(syntax_.reasoning);
}

PartSink& MessageParser::first_stage() {
  if (stages_.empty()) return *this;
  return *stages_.back();
}

void MessageParser::Append(std::string_view text) { first_stage().Put(Part::kContent, text); }

void MessageParser::AppendReasoning(std::string_view text) {
  first_stage().Put(Part::kReasoning, text);
}

void MessageParser::Finish() {
  for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) (*stage)->Flush();
  if (calls_ == 0) Keep(Part::kContent, std::exchange(blanks_, {}) + std::exchange(stand_in_, {}));
}

std::vector<MessagePiece> MessageParser::TakePieces() { return std::exchange(pieces_, {}); }

std::vector<std::string_view> MessageParser::Markers() const {
  std::vector<std::string_view> markers;
  for (const auto& stage : stages_) {
    const std::vector<std::string_view> more = stage->markers();
    markers.insert(markers.end(), more.begin(), more.end());
  }
  return markers;
}

void MessageParser::Put(Part part, std::string_view text) {
  switch (part) {
    case Part::kReasoning:
      if (syntax_.include_reasoning) Keep(part, text);
      if (syntax_.reasoning_stands_in) stand_in_ += text;
      return;
    case Part::kContent:
      if (!IsBlank(text)) stand_in_.clear();
      blanks_ += text;
      in_prose_ = in_prose_ || !IsBlank(text) || syntax_.calls == nullptr;
      if (in_prose_) Keep(part, std::exchange(blanks_, {}));
      return;
    case Part::kCallName:
      blanks_.clear();
      in_prose_ = false;
      dropping_calls_ = calls_ > 0 && !syntax_.parallel_calls;
      if (!dropping_calls_) pieces_.push_back({part, std::string(text), calls_++});
      return;
    case Part::kArguments:
      if (!dropping_calls_) Keep(part, text);
      return;
    case Part::kCallEnd:
      if (!dropping_calls_) ++calls_ended_;
      return;
  }
}

void MessageParser::Keep(Part part, std::string_view text) {
  if (text.empty()) return;
  if (pieces_.empty() || pieces_.back().part != part) {
    pieces_.push_back({.part = part, .call = part == Part::kArguments ? calls_ - 1 : 0});
  }
  pieces_.back().text += text;
}

}  // namespace lockstep
