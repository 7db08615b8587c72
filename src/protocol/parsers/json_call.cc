#include "protocol/parsers/json_call.h"

namespace lockstep {

CallStep JsonCallReader::Take(char byte) {
  const CallStep step = Advance(byte);
  if (step != CallStep::kForeign && !announced_) raw_ += byte;
  return step;
}

bool JsonCallReader::Finish() {
  if (!announced_) out_.Put(Part::kContent, raw_);
  return announced_;
}

CallStep JsonCallReader::Advance(char byte) {
  if (state_ == State::kKey) return TakeKey(byte);
  if (state_ == State::kValue) {
    if (TakeValue(byte) != CallStep::kForeign) return CallStep::kMore;
    if (byte == '<') return CallStep::kForeign;
    EndValue();
  }
  if (IsBlank(byte)) return CallStep::kMore;
  if (state_ == State::kBeforeValue) {
    BeginValue(byte);
    return TakeValue(byte);
  }
  if (state_ == State::kBeforeKey && byte == '"') {
    state_ = State::kKey;
    token_.clear();
    return TakeKey(byte);
  }
  if (state_ == State::kBeforeColon && byte == ':') {
    state_ = State::kBeforeValue;
    return CallStep::kMore;
  }
  if (state_ == State::kAfterValue && byte == ',') {
    state_ = State::kBeforeKey;
    return CallStep::kMore;
  }
  return state_ != State::kBeforeColon && byte == '}' ? Close() : CallStep::kForeign;
}

CallStep JsonCallReader::TakeKey(char byte) {
  token_ += byte;
  if (scanner_.Take(byte) == CallStep::kLast) state_ = State::kBeforeColon;
  return CallStep::kMore;
}

void JsonCallReader::BeginValue(char byte) {
  member_ = Member::kOther;
  if (token_ == R"("name")" && name_.empty()) member_ = Member::kName;
  if ((token_ == R"("arguments")" || token_ == R"("parameters")") && !arguments_) {
    // Some models write the arguments as the API does, inside a string.
    if (byte == '"') member_ = Member::kQuotedArguments;
    if (byte == '{' || byte == '[') {
      member_ = Member::kArguments;
      arguments_.emplace();
    }
  }
  state_ = State::kValue;
  token_.clear();
}

CallStep JsonCallReader::TakeValue(char byte) {
  const CallStep step = scanner_.Take(byte);
  if (step == CallStep::kForeign) return step;
  (member_ == Member::kArguments ? *arguments_ : token_) += byte;
  step == CallStep::kLast ? EndValue() : Report();
  return CallStep::kMore;
}

void JsonCallReader::EndValue() {
  if (member_ == Member::kName) name_ = DecodeJsonString(token_).value_or("");
  if (member_ == Member::kQuotedArguments) arguments_ = DecodeJsonString(token_).value_or(token_);
  if (member_ == Member::kArguments || member_ == Member::kQuotedArguments) arguments_ended_ = true;
  state_ = State::kAfterValue;
  Report();
}

CallStep JsonCallReader::Close() {
  if (!arguments_ && name_suffices_) {
    arguments_ = "{}";
    arguments_ended_ = true;
    Report();
  }
  return CallStep::kLast;
}

void JsonCallReader::Report() {
  if (name_.empty() || !arguments_) return;
  if (!std::exchange(announced_, true)) out_.Put(Part::kCallName, name_);
  if (!arguments_->empty()) out_.Put(Part::kArguments, std::exchange(*arguments_, {}));
  if (std::exchange(arguments_ended_, false)) out_.Put(Part::kCallEnd, "");
}

CallStep JsonCallListReader::Take(char byte) {
  if (item_) {
    const CallStep step = item_->Take(byte);
    if (step == CallStep::kMore) return step;
    return EndItem() && step == CallStep::kLast ? CallStep::kMore : step;
  }
  if (byte == ']') {
    is_markup_ = true;
    return CallStep::kLast;
  }
  if (byte == '{') {
    item_.emplace(std::exchange(raw_, {}) + byte, /*name_suffices=*/true, out_);
  } else if (!IsBlank(byte) && !(is_markup_ && byte == ',')) {
    return CallStep::kForeign;
  } else if (!is_markup_) {
    raw_ += byte;
  }
  return CallStep::kMore;
}

bool JsonCallListReader::EndItem() {
  const bool called = item_->Finish();
  item_.reset();
  is_markup_ = is_markup_ || called;
  return called;
}

bool JsonCallListReader::Finish() {
  if (item_) EndItem();
  if (!is_markup_ && !raw_.empty()) out_.Put(Part::kContent, raw_);
  return is_markup_;
}

}  // namespace lockstep
