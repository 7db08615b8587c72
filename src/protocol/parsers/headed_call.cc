#include "protocol/parsers/headed_call.h"

#include <algorithm>

namespace lockstep {

CallStep HeadedCallReader::Take(char byte) {
  if (state_ == State::kHeader) return TakeHeader(byte);
  if (state_ == State::kAfterArguments) {
    return !end_.empty() && (IsBlank(byte) || byte == '`') ? CallStep::kMore : CallStep::kForeign;
  }
  const CallStep step = scanner_.Take(byte);
  if (step == CallStep::kForeign) return step;
  out_.Put(Part::kArguments, {&byte, 1});
  if (step == CallStep::kLast) {
    out_.Put(Part::kCallEnd, "");
    state_ = State::kAfterArguments;
  }
  return CallStep::kMore;
}

bool HeadedCallReader::Finish() {
  if (state_ == State::kHeader) out_.Put(Part::kContent, opening_ + header_);
  return state_ != State::kHeader;
}

CallStep HeadedCallReader::TakeHeader(char byte) {
  // This bounds the prose that is held back after a stray tag.
  constexpr std::size_t kLongestHeader = 2048;
  if (byte == '{') return Announce(header_) ? Take(byte) : CallStep::kForeign;
  if (header_.size() >= kLongestHeader && IsBlank(byte)) return CallStep::kForeign;
  header_ += byte;
  if (end_.empty() || !header_.ends_with(end_)) return CallStep::kMore;
  if (Announce(std::string_view(header_).substr(0, header_.size() - end_.size()))) {
    out_.Put(Part::kArguments, "{}");
    out_.Put(Part::kCallEnd, "");
  }
  return CallStep::kLast;
}

bool HeadedCallReader::Announce(std::string_view header) {
  const std::string_view name = Trimmed(find_name_(Trimmed(header)));
  if (name.empty() || !std::ranges::all_of(name, IsBareNameByte)) return false;
  out_.Put(Part::kCallName, name);
  state_ = State::kArguments;
  return true;
}

}  // namespace lockstep
