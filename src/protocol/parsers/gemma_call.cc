#include "protocol/parsers/gemma_call.h"

#include "base/json.h"
#include "protocol/parsers/argument_schema.h"
#include "protocol/parsers/python_text.h"
#include "protocol/parsers/untyped_arguments.h"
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
      if (!quote.empty()) EndString();
      break;
    }
    case State::kJsonString:
      Write({&byte, 1});
      if (json_.Take(byte) == CallStep::kLast) EndString();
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
  std::string_view name = token_;
  if (name.starts_with("call:")) name.remove_prefix(name.find(':'));
  const bool named = name.starts_with(':') && name.size() > 1;
  if (named) name.remove_prefix(1);
  in_parentheses_ = named && byte == '(' && !types_.HasNameStartingWith(std::string(name) + byte);
  if (IsBareNameByte(byte) && !in_parentheses_) {
    token_ += byte;
    return CallStep::kMore;
  }
  if (!named || (byte != '{' && !in_parentheses_)) return CallStep::kForeign;
  out_.Put(Part::kCallName, name);
  schema_ = types_.Find(name);
  token_.clear();
  Open('{');
  return CallStep::kMore;
}

CallStep GemmaCallReader::TakeBefore(char byte) {
  if (IsBlank(byte)) return CallStep::kMore;
  if (byte == '}' || byte == ']' || (byte == ')' && in_parentheses_ && at_top())) {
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
  item_.clear();
  word_depth_ = 0;
  holds_string_ =
      state_ != State::kWord && at_top() && !in_key_ && (allowed_ & grammar::kString) == 0;
  return Take(byte);
}

CallStep GemmaCallReader::TakeWord(char byte) {
  if (byte == '<') return CallStep::kForeign;
  word_depth_ += byte == '(' ? 1 : byte == ')' ? -1 : 0;
  const bool ends_call = word_depth_ < 0 && in_parentheses_ && at_top();
  if (byte != ',' && byte != '}' && byte != ']' && !(in_key_ && byte == ':') && !ends_call) {
    token_ += byte;
    return CallStep::kMore;
  }
  Write(WordValue());
  token_.clear();
  state_ = State::kAfter;
  return TakeAfter(byte);
}

// A null stays one even in the place of a string, where the model means to leave the argument out.
std::string GemmaCallReader::WordValue() const {
  const std::string string = '"' + EscapeJson(Trimmed(token_)) + '"';
  const std::string json = in_key_ ? string : PythonToJson(token_).value_or(string);
  const bool may_stay = !at_top() || (allowed_ & grammar::kString) == 0 || json.starts_with('"') ||
                        json == "null" || SpeltLiteral(json, allowed_, /*python=*/false);
  return may_stay ? json : string;
}

void GemmaCallReader::EndString() {
  state_ = State::kAfter;
  if (!std::exchange(holds_string_, false)) return;
  const std::string text = DecodeJsonString(item_).value_or("");
  Write(SpeltLiteral(text, allowed_, /*python=*/false).value_or(item_));
}

void GemmaCallReader::Write(std::string_view json) {
  if (holds_string_ || (in_key_ && at_top())) item_ += json;
  if (!holds_string_ && !json.empty()) out_.Put(Part::kArguments, json);
}

CallStep GemmaCallReader::TakeAfter(char byte) {
  if (IsBlank(byte)) return CallStep::kMore;
  if (byte != (in_key_ ? ':' : ',')) return in_key_ ? CallStep::kForeign : Close(byte);
  if (in_key_ && at_top()) {
    allowed_ = UntypedArguments::AllowedTypes(schema_, DecodeJsonString(item_).value_or(""));
  }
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
  if (bracket == ')' && in_parentheses_ && at_top()) bracket = '}';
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
