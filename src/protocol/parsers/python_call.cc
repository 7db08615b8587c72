#include "protocol/parsers/python_call.h"

#include <algorithm>

#include <fmt/core.h>

#include "protocol/parsers/json_text.h"
#include "protocol/parsers/python_text.h"
#include "text/python_literal.h"

namespace lockstep {

CallStep PythonCallListReader::Take(char byte) {
  const CallStep step = Step(byte);
  if (step != CallStep::kForeign && !called_) raw_ += byte;
  return step;
}

bool PythonCallListReader::Finish() {
  if (state_ == State::kAfterQuote && sequel_ >= Sequel::kCallEnd) {
    EndString();
    Step(')');
  } else if (state_ == State::kString || state_ == State::kAfterQuote) {
    Write(EscapeJson(UnescapePython(token_)));
  }
  if (!called_) out_.Put(Part::kContent, raw_);
  return called_;
}

CallStep PythonCallListReader::Step(char byte) {
  switch (state_) {
    case State::kName:
      return TakeName(byte);
    case State::kKey:
      return TakeKey(byte);
    case State::kBeforeValue:
      if (IsBlank(byte)) return CallStep::kMore;
      state_ = byte == '"' || byte == '\'' ? State::kOpeningQuotes : State::kLiteral;
      if (state_ == State::kLiteral) return TakeLiteral(byte);
      quote_ = byte;
      run_ = 1;
      Write("\"");
      return CallStep::kMore;
    case State::kLiteral:
      return TakeLiteral(byte);
    case State::kOpeningQuotes:
      return TakeOpeningQuotes(byte);
    case State::kString:
      TakeString(byte);
      return CallStep::kMore;
    case State::kAfterQuote:
      return TakeAfterQuote(byte);
    case State::kAfterCall:
      break;
  }
  if (byte == ',') state_ = State::kName;
  if (byte == ',' || IsBlank(byte)) return CallStep::kMore;
  return byte == ']' ? CallStep::kLast : CallStep::kForeign;
}

CallStep PythonCallListReader::TakeName(char byte) {
  if (IsCallNameByte(byte)) {
    token_ += byte;
    return CallStep::kMore;
  }
  if (token_.empty() && IsBlank(byte)) return CallStep::kMore;
  if (token_.empty() || byte != '(') return byte == ']' ? CallStep::kLast : CallStep::kForeign;
  out_.Put(Part::kCallName, std::exchange(token_, {}));
  Write("{");
  called_ = true;
  has_argument_ = false;
  state_ = State::kKey;
  return CallStep::kMore;
}

CallStep PythonCallListReader::TakeKey(char byte) {
  if (IsCallNameByte(byte)) {
    token_ += byte;
  } else if (byte == '=' && !token_.empty()) {
    // No byte of a keyword needs an escape.
    Write(fmt::format("{}\"{}\": ", std::exchange(has_argument_, true) ? ", " : "", token_));
    token_.clear();
    state_ = State::kBeforeValue;
  } else if (byte == ')' && token_.empty()) {
    Write("}");
    out_.Put(Part::kCallEnd, "");
    state_ = State::kAfterCall;
  } else if (!IsBlank(byte) && !(byte == ',' && token_.empty())) {
    return CallStep::kForeign;
  }
  return CallStep::kMore;
}

CallStep PythonCallListReader::TakeLiteral(char byte) {
  if (quote_ != 0) {
    run_ = byte == quote_ && !escaped_ ? run_ + 1 : 0;
    if (run_ == quotes_) quote_ = 0;
    escaped_ = !escaped_ && byte == '\\';
  } else if (byte == '<') {
    return CallStep::kForeign;
  } else if (depth_ == 0 && (byte == ',' || byte == ')')) {
    Write(PythonToJson(token_).value_or('"' + EscapeJson(Trimmed(token_)) + '"'));
    token_.clear();
    state_ = State::kKey;
    return TakeKey(byte);
  } else if (byte == '"' || byte == '\'') {
    quote_ = byte;
    quotes_ = token_.ends_with(std::string(2, byte)) ? 3 : 1;
    run_ = 0;
  } else if (byte == '(' || byte == '[' || byte == '{') {
    ++depth_;
  } else if (byte == ')' || byte == ']' || byte == '}') {
    depth_ = std::max(depth_ - 1, 0);
  }
  token_ += byte;
  return CallStep::kMore;
}

CallStep PythonCallListReader::TakeOpeningQuotes(char byte) {
  if (byte == quote_ && ++run_ < 3) return CallStep::kMore;
  state_ = State::kString;
  quotes_ = run_ == 3 ? 3 : 1;
  if (run_ == 3) return CallStep::kMore;
  if (run_ == 2) TakeString(quote_);
  return Step(byte);
}

void PythonCallListReader::TakeString(char byte) {
  if (byte == quote_ && !escaped_) {
    state_ = State::kAfterQuote;
    sequel_ = Sequel::kNothing;
    run_ = 1;
    return;
  }
  // \U0001F600 is the longest escape, and the second half of a surrogate pair begins within that.
  constexpr std::size_t kLongestEscape = 10;
  if (escaped_ && std::string_view("xuU01234567").find(byte) == std::string_view::npos) {
    escape_left_ = 0;
  }
  escaped_ = !escaped_ && byte == '\\';
  if (escaped_) escape_left_ = kLongestEscape;
  token_ += byte;
  if (escape_left_ > 0) --escape_left_;
  if (escape_left_ > 0) return;
  Write(EscapeJson(UnescapePython(std::exchange(token_, {}))));
}

// A string may be followed by ", KEY=", ")]", "), NAME(" or, if the bracket is missing, ")" and a
// tag.
PythonCallListReader::Sequel PythonCallListReader::Advance(Sequel sequel, char byte) {
  if (IsBlank(byte)) return sequel == Sequel::kKey ? Sequel::kAfterKey : sequel;
  const bool in_name = IsCallNameByte(byte);
  if (sequel <= Sequel::kComma && byte == ')') return Sequel::kCallEnd;
  if (sequel == Sequel::kNothing && byte == ',') return Sequel::kComma;
  if ((sequel == Sequel::kComma || sequel == Sequel::kKey) && in_name) return Sequel::kKey;
  if ((sequel == Sequel::kKey || sequel == Sequel::kAfterKey) && byte == '=') return Sequel::kWhole;
  if (sequel >= Sequel::kCallEnd && (byte == ']' || byte == '<')) return Sequel::kWhole;
  if (sequel == Sequel::kCallEnd && byte == ',') return Sequel::kNextName;
  if (sequel == Sequel::kNextName && in_name) return sequel;
  return sequel == Sequel::kNextName && byte == '(' ? Sequel::kWhole : Sequel::kOther;
}

// Only the last of the held bytes can be a quote, so none is read more than twice.
CallStep PythonCallListReader::TakeAfterQuote(char byte) {
  if (byte == quote_ && after_quote_.empty()) {
    ++run_;
    return CallStep::kMore;
  }
  after_quote_ += byte;
  sequel_ = run_ < quotes_ ? Sequel::kOther : Advance(sequel_, byte);
  if (sequel_ < Sequel::kWhole) return CallStep::kMore;
  const std::string held = std::exchange(after_quote_, {});
  if (sequel_ == Sequel::kWhole) {
    EndString();
  } else {
    ResumeString();
  }
  CallStep step = CallStep::kMore;
  for (auto next = held.begin(); next != held.end() && step == CallStep::kMore; ++next) {
    step = Step(*next);
  }
  return step;
}

// The quotes that have just come were text.
void PythonCallListReader::ResumeString() {
  Write(EscapeJson(UnescapePython(std::exchange(token_, {})).append(run_, quote_)));
  escaped_ = false;
  state_ = State::kString;
}

// The last of the quotes that have just come end the string, and any before them are text.
void PythonCallListReader::EndString() {
  run_ -= quotes_;
  ResumeString();
  Write("\"");
  quote_ = 0;
  escape_left_ = 0;
  state_ = State::kKey;
}

}  // namespace lockstep
