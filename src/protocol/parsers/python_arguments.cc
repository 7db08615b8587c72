#include "protocol/parsers/python_arguments.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <string_view>
#include <utility>

#include "text/python_literal.h"

namespace lockstep {
namespace {

// Reserves the place of an opening bracket that may turn out to be none. JSON text has no NUL.
constexpr char kNoBracket = '\0';

bool IsDigits(std::string_view text) {
  return text.find_first_not_of("0123456789") == std::string_view::npos;
}

// Removes a sign from the start of `text`, and returns whether it was a minus.
bool TakeMinus(std::string_view& text) {
  const bool minus = text.starts_with('-');
  if (minus || text.starts_with('+')) text.remove_prefix(1);
  return minus;
}

// `text` is in `base`, and must fit in 64 bits.
std::optional<std::string> ToDecimal(std::string_view text, int base) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return std::to_string(value);
}

// `text` has neither a sign nor underscores.
std::optional<std::string> PythonNumberToJson(std::string_view text) {
  for (const auto& [letters, base] : {std::pair{"xX", 16}, {"oO", 8}, {"bB", 2}}) {
    if (text.starts_with('0') && text.find_first_of(letters) == 1) {
      return ToDecimal(text.substr(2), base);
    }
  }
  const std::string_view mantissa = text.substr(0, text.find_first_of("eE"));
  const std::string_view exponent = text.substr(mantissa.size());
  if (!exponent.empty()) {
    std::string_view power = exponent.substr(1);
    TakeMinus(power);
    if (power.empty() || !IsDigits(power)) return std::nullopt;
  }
  std::string_view whole = mantissa.substr(0, mantissa.find('.'));
  const bool has_point = whole.size() < mantissa.size();
  const std::string_view fraction = has_point ? mantissa.substr(whole.size() + 1) : "";
  if ((whole.empty() && fraction.empty()) || !IsDigits(whole) || !IsDigits(fraction)) {
    return std::nullopt;
  }
  whole.remove_prefix(std::min(whole.find_first_not_of('0'), whole.size()));
  std::string json(whole.empty() ? "0" : whole);
  if (has_point) json.append(".").append(fraction.empty() ? "0" : fraction);
  return json.append(exponent);
}

std::optional<std::string> PythonWordToJson(std::string_view word) {
  if (word == "True" || word == "true") return "true";
  if (word == "False" || word == "false") return "false";
  if (word == "None" || word == "null") return "null";
  const bool negative = TakeMinus(word);
  if (word.starts_with('_')) return std::nullopt;
  std::string digits(word);
  std::erase(digits, '_');
  std::optional<std::string> json = PythonNumberToJson(digits);
  if (json && negative && json != "0") json->insert(0, "-");
  return json;
}

CallStep MoreIf(bool fits) { return fits ? CallStep::kMore : CallStep::kForeign; }

}  // namespace

CallStep PythonArgumentsReader::Take(char byte) {
  if (state_ == State::kString) {
    const CallStep step = string_->Take(byte, json_);
    if (step == CallStep::kLast) state_ = State::kAfterString;
    return MoreIf(step != CallStep::kForeign);
  }
  if (string_ && string_->OpensTriple(byte)) {
    state_ = State::kString;
    return CallStep::kMore;
  }
  string_.reset();
  if (in_comment_) {
    in_comment_ = byte != '\n';
    return CallStep::kMore;
  }
  if (IsCallNameByte(byte) || (byte == '+' && state_ != State::kBeforeKeyword)) {
    word_ += byte;
    return CallStep::kMore;
  }
  if (byte == '\'' || byte == '"') return MoreIf(BeginString(byte));
  if (!word_.empty() && !EndWord()) return CallStep::kForeign;
  in_comment_ = byte == '#';
  return in_comment_ || IsBlank(byte) ? CallStep::kMore : TakeSign(byte);
}

std::string PythonArgumentsReader::TakeJson() {
  if (holding_ > 0) return {};
  std::erase(json_, kNoBracket);
  return std::exchange(json_, {});
}

bool PythonArgumentsReader::BeginValue() {
  if (state_ != State::kBeforeItem && state_ != State::kBeforeValue) return false;
  if (std::exchange(comma_due_, false)) json_ += ", ";
  return true;
}

bool PythonArgumentsReader::BeginString(char quote) {
  if (!PythonStringReader::IsPrefix(word_)) return false;
  if (state_ != State::kAfterString) {
    if (!BeginValue()) return false;
    json_ += '"';
  }
  string_.emplace(std::exchange(word_, {}), quote);
  state_ = State::kString;
  return true;
}

bool PythonArgumentsReader::EndWord() {
  if (state_ == State::kBeforeKeyword) {
    keyword_ = std::exchange(word_, {});
    state_ = State::kAfterKeyword;
    return true;
  }
  const std::optional<std::string> json = PythonWordToJson(word_);
  if (!json || !BeginValue()) return false;
  json_ += *json;
  word_.clear();
  state_ = State::kAfterValue;
  return true;
}

CallStep PythonArgumentsReader::TakeSign(char sign) {
  if (state_ == State::kAfterString) {
    json_ += '"';
    state_ = State::kAfterValue;
  }
  if (sign == '=') return MoreIf(TakeEquals());
  if (sign == '(' || sign == '[' || sign == '{') return MoreIf(Open(sign));
  if (sign == ':') return MoreIf(TakeColon());
  if (sign == ',') return MoreIf(TakeComma());
  if (!brackets_.empty()) return MoreIf(Close(sign));
  if (sign != ')' || (state_ != State::kBeforeKeyword && state_ != State::kAfterValue)) {
    return CallStep::kForeign;
  }
  json_ += has_arguments_ ? "}" : "{}";
  return CallStep::kLast;
}

// No byte of a keyword needs an escape.
bool PythonArgumentsReader::TakeEquals() {
  if (state_ != State::kAfterKeyword) return false;
  json_ += std::exchange(has_arguments_, true) ? ", \"" : "{\"";
  json_.append(std::exchange(keyword_, {})).append("\": ");
  state_ = State::kBeforeValue;
  return true;
}

bool PythonArgumentsReader::Open(char opener) {
  if (!BeginValue()) return false;
  if (opener == '[') {
    json_ += '[';
    brackets_.push_back({']', Bracket::Kind::kArray});
  } else {
    json_ += kNoBracket;
    brackets_.push_back({opener == '(' ? ')' : '}', Bracket::Kind::kUnknown});
    Hold(json_.size());
  }
  state_ = State::kBeforeItem;
  return true;
}

bool PythonArgumentsReader::TakeColon() {
  if (state_ != State::kAfterValue || brackets_.empty()) return false;
  const Bracket& bracket = brackets_.back();
  if (bracket.closer != '}' || !bracket.item) return false;
  const char first = json_[json_.find_first_not_of(kNoBracket, *bracket.item)];
  if (first == '[' || first == '{') return false;
  if (first != '"') json_.insert(*bracket.item, "\"").append("\"");
  json_ += ": ";
  bracket.kind == Bracket::Kind::kUnknown ? Decide(Bracket::Kind::kObject) : Release();
  state_ = State::kBeforeValue;
  return true;
}

bool PythonArgumentsReader::TakeComma() {
  if (state_ != State::kAfterValue) return false;
  if (brackets_.empty()) {
    state_ = State::kBeforeKeyword;
    return true;
  }
  const Bracket& bracket = brackets_.back();
  if (bracket.kind == Bracket::Kind::kUnknown) Decide(Bracket::Kind::kArray);
  if (bracket.kind == Bracket::Kind::kObject) {
    if (bracket.item) return false;  // The last key has no value.
    Hold(json_.size() + std::string_view(", ").size());
  }
  comma_due_ = true;
  state_ = State::kBeforeItem;
  return true;
}

bool PythonArgumentsReader::Close(char closer) {
  using enum Bracket::Kind;
  const Bracket& bracket = brackets_.back();
  const bool after_item = state_ == State::kAfterValue;
  if (closer != bracket.closer || state_ == State::kBeforeValue) return false;
  if (bracket.kind == kObject && bracket.item && after_item) return false;
  // "{}" is a dictionary, "{1}" a set and "()" a tuple, but "(1)" is only 1.
  if (bracket.kind == kUnknown && closer == '}') Decide(after_item ? kArray : kObject);
  if (bracket.kind == kUnknown && !after_item) Decide(kArray);
  if (bracket.kind != kUnknown) json_ += bracket.kind == kArray ? ']' : '}';
  if (bracket.item) Release();
  brackets_.pop_back();
  comma_due_ = false;
  state_ = State::kAfterValue;
  return true;
}

void PythonArgumentsReader::Hold(std::size_t item) {
  brackets_.back().item = item;
  ++holding_;
}

void PythonArgumentsReader::Release() {
  brackets_.back().item.reset();
  --holding_;
}

// Writes the opening bracket into the place that was reserved before its first item.
void PythonArgumentsReader::Decide(Bracket::Kind kind) {
  Bracket& bracket = brackets_.back();
  bracket.kind = kind;
  json_[*bracket.item - 1] = kind == Bracket::Kind::kArray ? '[' : '{';
  Release();
}

}  // namespace lockstep
