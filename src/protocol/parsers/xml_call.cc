#include "protocol/parsers/xml_call.h"

namespace lockstep {

CallStep XmlCallReader::Take(char byte) {
  if (state_ == State::kName) return TakeName(byte);
  if (state_ == State::kKey) {
    TakeKey(byte);
    return CallStep::kMore;
  }
  const auto [text, found] =
      scanner_.Take(byte, {kParameter, kParameterEnd, kFunctionEnd, outer_end_});
  if (!found.empty()) return TakeMarker(found);
  TakeText(text);
  return CallStep::kMore;
}

bool XmlCallReader::Finish() {
  if (state_ == State::kName) {
    out_.Put(Part::kContent, opening_ + name_);
    return false;
  }
  if (state_ == State::kAfterValue) EndValue();
  Write(arguments_->Release());
  return true;
}

CallStep XmlCallReader::TakeName(char byte) {
  if (byte == '<' || byte == '\n' || (byte == '>' && name_.empty())) return CallStep::kForeign;
  if (byte != '>') {
    name_ += byte;
    return CallStep::kMore;
  }
  out_.Put(Part::kCallName, name_);
  arguments_.emplace(types_.Find(name_));
  Write("{");
  state_ = State::kBetween;
  return CallStep::kMore;
}

void XmlCallReader::TakeKey(char byte) {
  if (byte != '>') {
    key_ += byte;
    return;
  }
  Write(arguments_->Begin(std::exchange(key_, {})));
  state_ = State::kValue;
  value_begun_ = newline_pending_ = false;
}

void XmlCallReader::TakeText(std::string_view text) {
  if (state_ == State::kAfterValue && IsBlank(text)) {
    closing_ += text;
  } else if (state_ != State::kBetween) {
    AddToValue(std::exchange(closing_, {}).append(text));
    state_ = State::kValue;
  }
}

CallStep XmlCallReader::TakeMarker(std::string_view found) {
  if (state_ == State::kValue && !newline_pending_ && arguments_->in_json_string()) {
    AddToValue(found);
    return CallStep::kMore;
  }
  if (found == kParameterEnd) {
    if (state_ == State::kBetween) return CallStep::kMore;
    AddToValue(std::exchange(closing_, found));
    state_ = State::kAfterValue;
    return CallStep::kMore;
  }
  const bool left_open = newline_pending_ && found != outer_end_;
  if (state_ == State::kValue && !left_open) {
    AddToValue(found);
    return CallStep::kMore;
  }
  if (state_ != State::kBetween) EndValue();
  if (found == kParameter) {
    state_ = State::kKey;
    return CallStep::kMore;
  }
  Write(arguments_->Release() + "}");
  out_.Put(Part::kCallEnd, "");
  return CallStep::kLast;
}

void XmlCallReader::AddToValue(std::string_view text) {
  std::string value;
  for (const char byte : text) {
    if (!std::exchange(value_begun_, true) && byte == '\n') continue;
    if (std::exchange(newline_pending_, byte == '\n')) value += '\n';
    if (byte != '\n') value += byte;
  }
  Write(arguments_->Append(value));
}

void XmlCallReader::EndValue() {
  Write(arguments_->End());
  closing_.clear();
  state_ = State::kBetween;
}

}  // namespace lockstep
