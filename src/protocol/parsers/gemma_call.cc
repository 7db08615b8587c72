#include "protocol/parsers/gemma_call.h"

#include "base/json.h"
#include "protocol/parsers/python_text.h"
#include "text/gemma_literal.h"

namespace lockstep {

CallStep GemmaCallReader::Take(char byte) {
  switch (state_) {
    case State::kName:
      return TakeName(byte);
    case State::kBefore:
      return TakeBefore(byte);
    case State::kWord:
      return TakeWord(byte);
    case State::kAfter:
      return TakeAfter(byte);
    case State::kQuote:
      if (byte != kGemmaQuote[token_.size()]) return CallStep::kForeign;
      token_ += byte;
      if (token_ != kGemmaQuote) break;
      token_.clear();
      Write("\"");
      state_ = State::kString;
      break;
    case State::kString: {
      const auto [text, quote] = scanner_.Take(byte, {kGemmaQuote});
      Write(quote.empty() ? EscapeJson(text) : "\"");
      if (!quote.empty()) state_ = State::kAfter;
      break;
    }
    case State::kJsonString:
      Write({&byte, 1});
      if (json_.Take(byte) == CallStep::kLast) state_ = State::kAfter;
      break;
  }
  return CallStep::kMore;
}

bool GemmaCallReader::Finish() {
  if (state_ == State::kName) out_.Put(Part::kContent, opening_ + token_);
  return state_ != State::kName;
}

// Some checkpoints leave out the word before the colon.
CallStep GemmaCallReader::TakeName(char byte) {
  if (IsBareNameByte(byte)) {
    token_ += byte;
    return CallStep::kMore;
  }
  std::string_view name = token_;
  if (name.starts_with("call:")) name.remove_prefix(name.find(':'));
  if (byte != '{' || !name.starts_with(':') || name.size() == 1) return CallStep::kForeign;
  out_.Put(Part::kCallName, name.substr(1));
  token_.clear();
  Open(byte);
  return CallStep::kMore;
}

CallStep GemmaCallReader::TakeBefore(char byte) {
  if (IsBlank(byte)) return CallStep::kMore;
  if (byte == '}' || byte == ']') {
    const bool lacks_value = closers_.back() == '}' && !in_key_;
    return lacks_value ? CallStep::kForeign : Close(byte);
  }
  const bool opens = byte == '{' || byte == '[';
  if (opens && (in_key_ || std::ssize(closers_) >= kMaxJsonDepth)) return CallStep::kForeign;
  Write(std::exchange(separator_, {}));
  if (opens) {
    Open(byte);
    return CallStep::kMore;
  }
  state_ = byte == '<' ? State::kQuote : byte == '"' ? State::kJsonString : State::kWord;
  return Take(byte);
}

CallStep GemmaCallReader::TakeWord(char byte) {
  if (byte == '<') return CallStep::kForeign;
  if (byte != ',' && byte != '}' && byte != ']' && !(in_key_ && byte == ':')) {
    token_ += byte;
    return CallStep::kMore;
  }
  const std::string string = '"' + EscapeJson(Trimmed(token_)) + '"';
  Write(in_key_ ? string : PythonToJson(token_).value_or(string));
  token_.clear();
  state_ = State::kAfter;
  return TakeAfter(byte);
}

CallStep GemmaCallReader::TakeAfter(char byte) {
  if (IsBlank(byte)) return CallStep::kMore;
  if (byte != (in_key_ ? ':' : ',')) return in_key_ ? CallStep::kForeign : Close(byte);
  separator_ = in_key_ ? ": " : ", ";
  in_key_ = !in_key_ && closers_.back() == '}';
  state_ = State::kBefore;
  return CallStep::kMore;
}

void GemmaCallReader::Open(char bracket) {
  Write({&bracket, 1});
  in_key_ = bracket == '{';
  closers_ += in_key_ ? '}' : ']';
  state_ = State::kBefore;
}

CallStep GemmaCallReader::Close(char bracket) {
  if (bracket != closers_.back()) return CallStep::kForeign;
  Write({&bracket, 1});
  closers_.pop_back();
  separator_ = {};
  in_key_ = false;
  state_ = State::kAfter;
  if (!closers_.empty()) return CallStep::kMore;
  out_.Put(Part::kCallEnd, "");
  return CallStep::kLast;
}

}  // namespace lockstep
