#include "protocol/dialects/shared/separate_messages.h"

#include <algorithm>
#include <utility>

#include "text/tokenizer.h"

namespace lockstep {

SeparateMessageParser::SeparateMessageParser(Markers markers, const OutputSyntax& syntax,
                                             PartSink& next, std::unique_ptr<OutputParser> calls)
    : OutputParser(next),
      markers_(std::move(markers)),
      watched_{markers_.body},
      calls_(std::move(calls)),
      gated_(syntax.reasoning_ends_by_token),
      state_(syntax.starts_in_answer ? State::kBeforeAnswer : State::kOpening) {
  for (const auto* more : {&markers_.headers, &markers_.ends, &markers_.others}) {
    watched_.insert(watched_.end(), more->begin(), more->end());
  }
}

void SeparateMessageParser::Flush() {
  TakeText(scanner_.Release());
  if (to_tool_) calls_->Flush();
}

std::vector<std::string_view> SeparateMessageParser::markers() const {
  std::vector<std::string_view> all = calls_ ? calls_->markers() : std::vector<std::string_view>{};
  all.insert(all.end(), watched_.begin(), watched_.end());
  return all;
}

std::string_view SeparateMessageParser::WordAfter(std::string_view label, std::string_view header) {
  const std::size_t at = header.find(label);
  if (at == std::string_view::npos) return {};
  header.remove_prefix(at + label.size());
  return header.substr(0, header.find_first_of(" \n<"));
}

void SeparateMessageParser::Take(char byte) {
  if (state_ == State::kBeforeAnswer) {
    state_ = byte == '{' || byte == '[' || byte == '"' ? State::kJsonAnswer : State::kContent;
  }
  if (state_ == State::kJsonAnswer && TakeJsonAnswer(byte)) return;
  if (state_ == State::kCalls && TakeCalls(byte)) return;
  if (state_ == State::kBeforeCall && IsBlank(byte)) return;
  if ((state_ == State::kBeforeCall || state_ == State::kCall) && TakeArguments(byte)) return;
  const auto [text, found] = scanner_.Take(byte, watched_);
  found.empty() ? TakeText(text) : TakeMarker(found);
}

// A schema lets a string spell a marker, which is then text.
bool SeparateMessageParser::TakeJsonAnswer(char byte) {
  const CallStep step = json_.Take(byte);
  if (step != CallStep::kMore) state_ = State::kContent;
  if (step != CallStep::kForeign) Emit(Part::kContent, {&byte, 1});
  return step != CallStep::kForeign;
}

bool SeparateMessageParser::TakeCalls(char byte) {
  if (!in_calls_ && !IsBlank(byte) && byte != '<') {
    state_ = State::kContent;
    return false;
  }
  in_calls_ = in_calls_ || byte == '<';
  const auto [text, found] = scanner_.Take(byte, {markers_.calls_end});
  PutContent(found.empty() ? text : found);
  if (!found.empty()) state_ = State::kContent;
  return true;
}

bool SeparateMessageParser::TakeArguments(char byte) {
  const CallStep step = json_.Take(byte);
  state_ = step == CallStep::kMore ? State::kCall : State::kAfterCall;
  if (step == CallStep::kForeign) return false;
  Emit(Part::kArguments, {&byte, 1});
  if (step == CallStep::kLast) next().Put(Part::kCallEnd, "");
  return true;
}

void SeparateMessageParser::PutContent(std::string_view text) {
  to_tool_ ? calls_->Put(Part::kContent, text) : Emit(Part::kContent, text);
}

void SeparateMessageParser::TakeText(std::string_view text) {
  if (state_ == State::kReasoning) Emit(Part::kReasoning, text);
  if (state_ == State::kReasoning && !markers_.calls_end.empty()) header_ += text;
  if (state_ == State::kContent || state_ == State::kCalls) PutContent(text);
  if (state_ > State::kHeader) return;
  header_ += text;
  if (state_ == State::kHeader || kRecipient.starts_with(header_)) return;
  // An output that has no header at all should not vanish.
  state_ = header_.starts_with(kRecipient) ? State::kHeader : State::kContent;
  if (state_ == State::kContent) Emit(Part::kContent, std::exchange(header_, {}));
}

void SeparateMessageParser::TakeMarker(std::string_view found) {
  const bool ends = std::ranges::count(markers_.ends, found) > 0;
  const bool opens = std::ranges::count(markers_.headers, found) > 0;
  // A new header does not end reasoning, because a grammar that follows it waits for its end.
  if (ends || (opens && state_ > State::kReasoning)) {
    if (std::exchange(to_tool_, false)) calls_->Flush();
    state_ = State::kHeader;
    header_.clear();
  }
  // But without a grammar, calls that name their function are not lost for want of that end.
  if (state_ == State::kReasoning && found == markers_.body && !markers_.calls_end.empty() &&
      !gated_) {
    return BeginBody(ReadHeaderInReasoning());
  }
  if (state_ > State::kHeader) return;
  if (found == markers_.body) return BeginBody(ReadHeader(header_));
  state_ = State::kHeader;
  header_ += found;
}

SeparateMessageParser::Body SeparateMessageParser::ReadHeaderInReasoning() {
  const std::size_t at = header_.rfind(kRecipient);
  const bool is_last_word = at != std::string::npos && at == header_.find_last_of(kBlanks);
  return ReadHeader(is_last_word ? std::string_view(header_).substr(at) : "");
}

void SeparateMessageParser::BeginBody(Body body) {
  header_.clear();
  to_tool_ = body == Body::kCalls && calls_ != nullptr;
  json_ = {};
  in_calls_ = false;
  if (body == Body::kArguments || body == Body::kCalls) {
    state_ = body == Body::kCalls ? State::kCalls : State::kBeforeCall;
    return;
  }
  const bool thinks = body == Body::kReasoning;
  state_ = thinks ? State::kReasoning : State::kContent;
  if (std::exchange(thinks ? had_reasoning_ : had_content_, true)) TakeText("\n");
  if (body == Body::kAnswer) state_ = State::kBeforeAnswer;
}

std::vector<ReasoningGate> MessageGates(std::string_view reasoning_header, std::string_view end,
                                        std::string_view answer_header, const GateOptions& options,
                                        const Tokenizer& tokenizer) {
  const auto forced = [&](std::string_view text) {
    return ReasoningGate{.end = tokenizer.Encode(text, false), .budget = 0};
  };
  std::vector<ReasoningGate> gates;
  if (options.reasons) {
    gates = {forced(reasoning_header),
             {.end = tokenizer.Encode(end, false), .budget = options.budget},
             forced("<|start|>assistant")};
  }
  if (options.binds_text) gates.push_back(forced(answer_header));
  return gates;
}

}  // namespace lockstep
